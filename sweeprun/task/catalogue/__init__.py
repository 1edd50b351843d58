"""The built-in tasks as frozen values: their names, kwargs and defaults. `builtin` has their envs and rules."""
