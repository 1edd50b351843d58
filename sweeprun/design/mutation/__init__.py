"""Changing the structure of a body, for `sweeprun evolve`."""
