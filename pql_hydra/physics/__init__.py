"""Batched MuJoCo: on CPU threads, and on Warp."""
