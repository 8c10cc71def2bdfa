# Any task of Isaac Lab: task=isaaclab task.id=Isaac-Velocity-Flat-Unitree-Go1-v0
name: isaaclab
library: isaaclab
