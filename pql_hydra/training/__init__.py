"""The loop, and the hooks that evaluate, log and save."""
