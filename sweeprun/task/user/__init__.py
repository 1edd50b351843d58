"""The user's own code: an env or a reward, and the files that it is made of."""
