"""A robot's files: finding them, freezing them in a snapshot, upgrading old syntax and loading them."""
