name: isaaclab
