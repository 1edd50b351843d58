"""What is worked out from a compiled model alone: the body, its actuators, its ground and its stance."""
