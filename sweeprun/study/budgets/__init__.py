"""When a study stops, and how large its runs may be."""
