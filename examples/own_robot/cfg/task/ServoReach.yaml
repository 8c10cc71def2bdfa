name: ServoReach
target: my_robot.servo_reach:ServoReach
kwargs:
  terms:
    masses: {payload_range: [0, 0.2], payload_body: pen}
    delay: {range: [0, 0.04]}
reward_scale: 1.0
presets:
  any:
    max_seconds: 30
    eval.every_seconds: 10
  cpu:
    num_envs: 256
    algo.warmup_steps: 4096
