"""Demonstrations: recording episodes, their file, and Minari's data sets."""
