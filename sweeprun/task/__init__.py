"""Environments: the default task, gymnasium's, a user's own, and the guard against unstable physics."""
