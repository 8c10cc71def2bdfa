"""Multirun: jobs, and where they run."""
