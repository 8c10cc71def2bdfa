"""A stand-in for Isaac Gym. It models the import order, and no physics."""

import sys

if "torch" in sys.modules:
    raise ImportError("PyTorch was imported before isaacgym modules.")
