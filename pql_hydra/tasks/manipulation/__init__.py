"""Isaac Gym's hands and arm."""
