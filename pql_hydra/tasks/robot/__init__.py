"""A robot as terms read it, in torch: its servos, and its base and feet if it has them."""
