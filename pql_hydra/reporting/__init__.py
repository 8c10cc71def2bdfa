"""Where metrics go: console, JSON lines, W&B and plots."""
