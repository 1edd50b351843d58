"""Finding out, before training, whether a robot can be scored on a task."""
