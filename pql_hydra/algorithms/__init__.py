"""Losses and targets. `registry` finds them by name."""
