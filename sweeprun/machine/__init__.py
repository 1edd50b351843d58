"""The local backend: topology, core leases, templates and supervised processes. It knows nothing of RL."""
