name: Ant
env:
  numEnvs: ${resolve_default:4096,${...num_envs}}
  episodeLength: 6
  asymmetric_observations: false
  explodeAt: 0
  scale: 1  # of rewards and states
sim:
  use_gpu_pipeline: ${eq:${...pipeline},"gpu"}
  physx:
    max_gpu_contact_pairs: 8388608
    default_buffer_size_multiplier: 25.0
task:
  randomization_params:
    observations: {range: [0, 0.002], schedule: linear, schedule_steps: 3000}
    mass: {range: [0.5, 1.5], schedule: linear, schedule_steps: 3000, setup_only: true}
