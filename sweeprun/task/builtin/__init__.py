"""The envs and rules of the tasks that sweeprun runs compiled. `catalogue` has their names and kwargs."""
