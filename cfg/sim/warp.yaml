# MuJoCo Warp, for a GPU. A task's preset may enlarge these buffers.
name: warp
max_contacts: 32 # contact buffer, for each environment
max_constraints: 128 # constraint buffer, for each environment
