name: isaacgym
