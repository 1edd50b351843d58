"""A task that a file of the user's defines."""
