"""What a task's rules are written with, and how they are compiled."""
