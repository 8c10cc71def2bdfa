# mjlab. Its settings are in its own task config, which task.kwargs changes.
name: mjlab
