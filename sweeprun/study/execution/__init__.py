"""Carrying runs out: the queue, the checks before them, retries and futures."""
