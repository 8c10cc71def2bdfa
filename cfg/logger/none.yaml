# Only the console and metrics.jsonl.
name: none
