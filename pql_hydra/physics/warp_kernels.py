# mypy: ignore-errors
"""What we add to MuJoCo Warp's step. Warp reads the annotations, which are not Python types."""

import warp as wp


@wp.kernel(enable_backward=False)
def slow_down(
    angle_at: wp.array(dtype=int),
    speed_at: wp.array(dtype=int),
    limits: wp.array(dtype=float),
    base_inertia_at: wp.array2d(dtype=int),
    coupling_at: wp.array2d(dtype=int),
    timestep: float,
    inertia: wp.array2d(dtype=float),
    qpos: wp.array2d(dtype=float),
    qvel: wp.array2d(dtype=float),
):
    """Enforces a `SpeedLimits`, whose fields are the first arguments."""
    env = wp.tid()
    floats = coupling_at.shape[0] > 0
    linear, angular = wp.vec3(), wp.vec3()  # the momentum that the joints lose
    for joint in range(limits.shape[0]):
        speed = qvel[env, speed_at[joint]]
        allowed = wp.clamp(speed, -limits[joint], limits[joint])
        excess = speed - allowed
        qvel[env, speed_at[joint]] = allowed
        qpos[env, angle_at[joint]] = qpos[env, angle_at[joint]] - timestep * excess
        if floats:
            for i in range(3):
                linear[i] += excess * inertia[env, coupling_at[joint, i]]
                angular[i] += excess * inertia[env, coupling_at[joint, 3 + i]]
    if not floats:
        return

    # The base's inertia is [[mass, offset'], [offset, rotational]], solved by its Schur complement.
    mass = inertia[env, base_inertia_at[0, 0]]
    offset, rotational = wp.mat33(), wp.mat33()
    for i in range(3):
        for j in range(3):
            offset[i, j] = inertia[env, base_inertia_at[3 + i, j]]
            rotational[i, j] = inertia[env, base_inertia_at[3 + i, 3 + j]]
    about_centre = rotational - offset * wp.transpose(offset) / mass
    spin = wp.inverse(about_centre) * (angular - offset * linear / mass)
    velocity = (linear - wp.transpose(offset) * spin) / mass

    turn = wp.quat_from_axis_angle(wp.normalize(spin), timestep * wp.length(spin))
    turned = wp.quat(qpos[env, 4], qpos[env, 5], qpos[env, 6], qpos[env, 3]) * turn  # xyzw
    qpos[env, 3] = turned[3]
    for i in range(3):
        qvel[env, i] = qvel[env, i] + velocity[i]
        qvel[env, 3 + i] = qvel[env, 3 + i] + spin[i]
        qpos[env, i] = qpos[env, i] + timestep * velocity[i]
        qpos[env, 4 + i] = turned[i]
