"""The fused engine: PPO and the stepping loop as numba kernels."""
