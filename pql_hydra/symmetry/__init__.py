"""A task's left-right mirror: finding it, checking it, and learning from mirrored samples."""
