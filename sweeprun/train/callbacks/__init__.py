"""What a learner adds to PPO. Each is a `Callback`, with a line in `Learner._build`."""
