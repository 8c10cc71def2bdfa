"""The roles of Parallel Q-Learning, and the executors that run them."""
