"""What works on a folder or on robots without being a launch: check, eval, compare, continue, clean and stop."""
