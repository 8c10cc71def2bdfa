"""What `export` writes: a policy in the forms that robots run."""
