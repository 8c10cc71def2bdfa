"""From a user's MJCF or URDF to the MuJoCo model that a task runs."""
