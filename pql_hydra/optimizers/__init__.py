"""Optimisers whose state is all tensors, so that a step can be compiled and captured."""
