# Parallel Q-Learning: the actor and both learners work at once, and exchange data between ticks.
# These values are tuned on a CPU. A preset for the hardware or the task may replace any of them.
name: pql

# Replay and the schedule. On-policy algorithms have none of these keys.
replay_capacity: 1000000 # transitions in total
transitions_per_tick: 1024 # with fewer environments than this, a tick takes several steps
transitions_per_update: 170 # collected for each value update
value_updates_per_policy_update: 3 # the policy's delay
actor_steps_per_tick: auto # follows transitions_per_tick
value_updates_per_tick: auto # follows transitions_per_update
policy_updates_per_tick: auto # follows value_updates_per_policy_update
sync_interval: 1 # ticks between copies of the policy to the actor

# Set by multi_gpu.yaml
actor_device: null
value_device: null
policy_device: null
