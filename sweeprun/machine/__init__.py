"""The local backend: topology, core leases, fork servers and supervised processes. It knows nothing of RL."""
