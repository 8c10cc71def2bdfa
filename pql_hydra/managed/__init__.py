"""A managed run: its folder, its loop and its endings."""
