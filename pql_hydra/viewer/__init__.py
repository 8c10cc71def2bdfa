"""Pictures of a policy at work."""
