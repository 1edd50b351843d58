# Named by a command, so its bytes are part of an id.
