"""Demonstrations: recording episodes, loading them, and fitting them to a task."""
