"""The built-in tasks as frozen values: their names, kwargs and defaults. `parts` and `builtin` have what they do."""
