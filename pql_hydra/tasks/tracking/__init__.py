"""Following a recorded motion."""
