"""Observations: their terms and groups, their place in a row, and their normalisation."""
