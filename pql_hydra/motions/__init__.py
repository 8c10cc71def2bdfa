"""Recorded motions: reading a clip, and fitting it to a robot."""
