"""Files on disk: atomic writes, the checkpoint format, and its migrations."""
