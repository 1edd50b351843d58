"""What `walk`, `track` and `reach` share: a robot that is stood up, driven and observed with no set-up."""
