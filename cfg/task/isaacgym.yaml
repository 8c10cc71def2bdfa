# Any task of IsaacGymEnvs: task=isaacgym task.id=BallBalance
name: isaacgym
library: isaacgym
