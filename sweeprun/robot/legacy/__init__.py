"""Rewrites MJCF that only older MuJoCo releases read, keeping its meaning and its line numbers."""
