"""Optimisers whose whole state is tensors, so that a step can be compiled and captured."""
