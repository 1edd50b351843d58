"""Who goes on, with more steps or more seeds."""
