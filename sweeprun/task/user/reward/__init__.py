"""The user's own reward function, for walk, track and reach."""
