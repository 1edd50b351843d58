"""The Python API: planning runs, queueing them, retrying them and halving."""
