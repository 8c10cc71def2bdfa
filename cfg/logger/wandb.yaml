# Weights & Biases. The console and metrics.jsonl are always on.
name: wandb
mode: auto # or online, offline. auto is online when logged in
project: ${oc.env:WANDB_PROJECT,pql_hydra}
entity: null # the team
group: null # a sweep's is its folder's name
tags: [] # by default, those of WANDB_TAGS
video: false # record each new best policy into videos/, with any logger
upload_checkpoint: false # whether W&B gets best.pt
