"""Playing whole episodes, and what they show about the body."""
