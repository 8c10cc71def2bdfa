# Gymnasium, for task=gym. Its settings are keys of the task, such as task.vectorize.
name: gym
