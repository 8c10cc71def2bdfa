# With two GPUs, set topology.policy_device=cuda:1, as the PQL paper's default does.
name: multi_gpu
actor_device: cuda:0
value_device: cuda:1
policy_device: cuda:2
