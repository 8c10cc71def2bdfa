"""Replay: n-step windows, and the ring that holds them."""
