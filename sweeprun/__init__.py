"""Score many MuJoCo robots: one PPO policy per robot, one pinned core per policy."""
