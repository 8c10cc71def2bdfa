# Any task of mjlab: task=mjlab task.id=Mjlab-Velocity-Flat-Unitree-Go1
name: mjlab
library: mjlab
