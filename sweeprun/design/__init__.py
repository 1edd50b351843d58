"""Making a robot from another: MJCF from URDF, a body with other proportions, and one with real motors."""
