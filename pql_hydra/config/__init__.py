"""From what the user typed to a validated config. Importing this imports no torch."""
