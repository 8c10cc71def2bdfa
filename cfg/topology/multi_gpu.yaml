# The keys and the schedule of pql.yaml, with each role on a GPU of its own.
# With two GPUs, set topology.policy_device=cuda:1, as the PQL paper's default does.
name: multi_gpu
actor_device: cuda:0
value_device: cuda:1
policy_device: cuda:2
