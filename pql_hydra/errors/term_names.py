"""Our name for a term of legged_gym or Isaac Lab."""

from __future__ import annotations

from typing import Collection

from pql_hydra.errors import suggest

#: Our terms, and their names there: in a config, or of the function behind them.
OTHER_TERMS = {
    "velocity": "base_lin_vel lin_vel",
    "spin": "base_ang_vel ang_vel",
    "gravity": "projected_gravity",
    "command": "velocity_commands generated_commands",
    "clock": "gait_phase phase",
    "joint_angles": "dof_pos joint_pos joint_pos_rel",
    "joint_speeds": "joint_vel joint_vel_rel",
    "action": "actions last_action",
    "height_scan": "height_measurements measured_heights",
    "track_velocity": "tracking_lin_vel track_lin_vel_xy_exp",
    "track_turning": "tracking_ang_vel track_ang_vel_z_exp",
    "alive": "is_alive",
    "bouncing": "lin_vel_z lin_vel_z_l2",
    "rocking": "ang_vel_xy ang_vel_xy_l2",
    "tilt": "orientation flat_orientation_l2",
    "posture": "joint_deviation_l1",
    "stride": "feet_gait",
    "foot_lift": "foot_clearance_reward",
    "foot_slip": "feet_slide",
    "collision": "undesired_contacts",
    "base_height": "base_height_l2",
    "torques": "dof_torques_l2 joint_torques_l2",
    "dof_vel": "dof_vel_l2 joint_vel_l2",
    "dof_acc": "dof_acc_l2 joint_acc_l2",
    "dof_pos_limits": "joint_pos_limits",
    "dof_vel_limits": "joint_vel_limits",
    "torque_limits": "applied_torque_limits",
    "stumble": "feet_stumble",
    "feet_contact_forces": "contact_forces",
    "termination": "is_terminated termination_penalty",
    "fell": "bad_orientation root_height_below_minimum base_contact illegal_contact"
    " terminate_after_contacts_on",
    "commands": "base_velocity",
    "friction": "randomize_friction friction_range physics_material randomize_rigid_body_material",
    "masses": "randomize_base_mass added_mass_range add_base_mass randomize_rigid_body_mass",
    "centre_of_mass": "base_com randomize_rigid_body_com",
    "gains": "randomize_actuator_gains",
    "start_pose": "reset_robot_joints reset_joints_by_scale reset_joints_by_offset",
    "push": "push_robots push_robot push_by_setting_velocity",
    "terrain_level": "terrain_levels terrain_levels_vel",
}


def term_hint(name: str, known: Collection[str]) -> str:
    """A sentence that offers those of the `known` terms that `name` may stand for."""
    for ours, others in OTHER_TERMS.items():
        if ours in known and name.lower() in others.split():
            return f"Here it is {ours}. docs/terms.md says where the two differ."
    return suggest(name, known)
