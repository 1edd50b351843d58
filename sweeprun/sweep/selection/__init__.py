"""Choosing who goes on. The `*_rules` modules see only scores; a selector carries them out on a roster of runs."""
