"""The tasks. The launcher imports `registry`, and child processes `make`."""
