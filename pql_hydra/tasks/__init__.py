"""Observation, reward, termination and reset, written once in torch."""
