# The keys and the schedule of pql.yaml, with one role working at a time.
name: serial
