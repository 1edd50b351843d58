"""From robots and settings to runs, with their names and ids."""
