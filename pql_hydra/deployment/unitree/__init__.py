"""The folder that the C++ runner of unitree_rl_lab and unitree_rl_mjlab loads."""
