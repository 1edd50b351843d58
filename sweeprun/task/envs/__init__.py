"""What holds for any gymnasium env: the guard against unstable physics, and saving its state."""
