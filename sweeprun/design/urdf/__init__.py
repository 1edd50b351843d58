"""Reading URDF and xacro. Only the workshop's process does, since a file can hang or crash its reader."""
