"""What the locomotor tasks, such as `walk`, share: a robot that is stood up, driven and observed with no set-up."""
