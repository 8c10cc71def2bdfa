"""What every command shares: arguments, exit statuses, and the way in to Hydra."""
