name: Ant
env:
  numEnvs: ${resolve_default:4096,${...num_envs}}
  episodeLength: 6
  asymmetric_observations: false
  explodeAt: 0
sim:
  use_gpu_pipeline: ${eq:${...pipeline},"gpu"}
