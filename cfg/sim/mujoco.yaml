# MuJoCo on CPU threads. It also runs tasks that are pure torch.
name: mujoco
threads: auto # every core that the process may use
