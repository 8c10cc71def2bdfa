"""From a robot's file and keys to a robot that stands at the origin on its servos."""

from __future__ import annotations

from typing import Any

import numpy as np

from pql_hydra.robot_models import (
    chains,
    contacts,
    feet,
    isolation,
    options,
    pose,
    servos,
    stance,
    survey,
)
from pql_hydra.robot_models.keys import ModelKeys
from pql_hydra.robot_models.layout import write_facts
from pql_hydra.robot_models.motors import find_motors
from pql_hydra.robot_models.notes import Note
from pql_hydra.robot_models.patterns import listing
from pql_hydra.robot_models.reading import read, require_free

# A written pose's feet may differ by this share of the standing height, before they are levelled.
UNLEVEL_FEET = 0.25
GROUND_BIT = 2**30  # of conaffinity, so that geoms that only a <pair> named meet the new ground


class PreparedRobot:
    """`spec` holds the robot alone, as `Layout` describes it. It has no ground and no sensors.

    Parts are remembered by name, as their numbers shift. `model` is `spec` as last compiled.
    A `revision` of 1 leaves out every step that release 0.1.0 did not take.
    """

    def __init__(self, keys: ModelKeys, timestep: float, revision: int) -> None:
        self.keys, self.revision = keys, revision
        source = read(keys.model, revision)
        self.spec, self.notes = source.spec, source.notes
        self.facts: dict[str, Any] = {"speed_limits": source.speed_limits}
        self.ground_pairs: list[str] = []  # geoms that meet a ground only through a <pair>
        self._isolate()
        self._find_pose()
        self._stand_on_the_ground()
        if revision > 1:
            self._settle_bodies(source.fuses)
        self._add_servos(timestep)
        self.notes += options.set_solver(self.spec, timestep)
        self._write_down()

    def _isolate(self) -> None:
        spec, model = self.spec, self.spec.compile()
        root = survey.find_root(model)
        self.keyframe = pose.keyframe_of(model, self.keys.keyframe)
        if self.keyframe is None:
            qpos, self.facts["pose_source"] = model.qpos0, "as the model is written"
        else:
            name = model.key(self.keyframe).name or "with no name"
            qpos, self.facts["pose_source"] = model.key_qpos[self.keyframe], f"the keyframe {name}"
        ours = model.body_rootid[model.jnt_bodyid] == root
        self.qpos = qpos[np.repeat(ours, np.diff([*model.jnt_qposadr, model.nq]))]
        self.solid = survey.solid_geoms(model, root)
        self.mass = model.body_subtreemass[root]
        motors = find_motors(model, root, self.revision)
        self.motors, self.facts["num_driven"] = servos.in_policy_order(motors, self.keys.joints)
        self.notes += isolation.keep_only(spec, model, root)
        if self.revision > 1:
            self.notes += options.restore_physics(spec)
            self.notes += isolation.cut_tethers(spec, spec.compile())
        self.model = spec.compile()

    def _find_pose(self) -> None:
        model, keys = self.model, self.keys
        forward = self.facts["forward"] = (keys.forward or "x").rjust(2, "+")
        pose.face_x(self.qpos, forward)
        given = pose.put_angles(model, self.qpos, keys.pose)
        outside = pose.clip_to_ranges(model, self.qpos)
        self.is_posed = bool(given) or self.keyframe is not None
        if given:
            self.facts["pose_source"] += ", with task.kwargs.pose"
        if self.revision == 1:
            return
        driven = [model.joint(motor.joint).id for motor in self.motors]
        if not self.is_posed and self._derive_pose(driven, is_valid=not outside):
            outside = {}
        self.notes += pose.check_clipped(model, outside, self.keyframe is not None)
        self.facts["has_chains"] = bool(
            chains.chained_joints(model, survey.posed(model, self.qpos))
        )
        if self.facts["has_chains"]:
            self.notes += pose.close_chains(model, self.qpos, driven, given)

    def _derive_pose(self, driven: list[int], is_valid: bool) -> bool:
        model, soles = self.model, self._find_feet(UNLEVEL_FEET)
        wheels = feet.wheel_radii(model, self.qpos, soles)
        derived = stance.derive(model, self.qpos, soles, driven, wheels, is_valid)
        if derived is None:
            return False
        moved = [j for j in driven if (derived != self.qpos)[model.jnt_qposadr[j]]]
        angles = ",".join(f"{model.joint(j).name}:{derived[model.jnt_qposadr[j]]:g}" for j in moved)
        text = f"The model has no keyframe, so it stands in 'task.kwargs.pose={{{angles}}}'."
        self.notes.append(Note("derived", text))
        self.qpos, self.facts["pose_source"] = derived, "derived, as the model has no keyframe"
        return True

    def _find_feet(self, reach: float = feet.STANDING) -> list[list[int]]:
        model, data = self.model, survey.posed(self.model, self.qpos)
        lows = survey.lowest_points(model, data, self._geoms(self.solid))
        if not self.keys.feet:
            return feet.standing_feet(model, data, lows, reach)
        owners = model.body_weldid if self.revision > 1 else range(model.nbody)
        return feet.named_feet(model, lows, self.keys.feet, owners)

    def _stand_on_the_ground(self) -> None:
        model, soles = self.model, self._find_feet()
        lows = survey.lowest_points(model, survey.posed(model, self.qpos), self._geoms(self.solid))
        floor = min(lows[sole[0]] for sole in soles)
        self.qpos[:3] = 0, 0, self.qpos[2] - floor
        data = survey.posed(model, self.qpos)
        self.height = float(data.subtree_com[survey.ROOT, 2])
        feet.require_standing(model, lows, floor, self.height, self.keys.feet)
        self.feet = [[model.geom(geom).name for geom in sole] for sole in soles]
        self.num_legs = len({tuple(leg[:1]) for leg in feet.legs_of(model, soles)})
        self.facts["foot_bodies"] = [model.body(model.geom_bodyid[x[0]]).name for x in soles]
        if not self.keys.feet:
            text = f"The feet are what it stands on: {listing(self.facts['foot_bodies'])}."
            self.notes.append(Note("derived", text))
        if not self.keys.forward:
            self.notes += feet.doubts_about_forward(model, data, soles)
        radii = feet.wheel_radii(model, self.qpos, soles) if self.revision > 1 else {}
        driven = {motor.joint for motor in self.motors}
        self.wheels = {
            model.joint(j).name: x for j, x in radii.items() if model.joint(j).name in driven
        }
        width = np.ptp([data.geom_xpos[sole[0], 1] for sole in soles])
        two_abreast = self.num_legs == 2 and bool(width > 0.01 * self.height)
        self.is_biped = self.facts["is_biped"] = two_abreast and self.revision > 1 and not radii

    def _settle_bodies(self, fuses: bool) -> None:
        spec, trunk = self.spec, isolation.find_trunk(self.model)
        name = self.model.body(trunk).name
        offset = isolation.move_origin(spec, self.model, self.qpos, trunk)
        self.facts["root_offset"], self.qpos[:2] = offset.tolist(), 0
        if offset.any():
            self.notes.append(Note("replaced", f"The root has no mass, so the base is {name}."))
        if fuses:
            spec.fuse_static()
        if spec.body(name):
            self.facts["trunk"] = name
        self.model = spec.compile()
        if self.keys.simplify:
            spec.compiler.discardvisual = False  # or geoms would go before they have their pairs
            soles = [self._geoms(foot) for foot in self.feet]
            self.ground_pairs, notes = contacts.simplify(spec, self.model, soles)
            self.notes += notes
            self.model = spec.compile()
        self.notes += contacts.exclude_overlaps(spec, self.model, self.qpos)

    def _add_servos(self, timestep: float) -> None:
        spec, motors = self.spec, self.motors
        self.notes += servos.size_gains(motors, self.wheels, self.mass, self.height, self.is_biped)
        servos.apply_keys(spec, motors, self.keys)
        rest = {x.joint: self.qpos[self.model.joint(x.joint).qposadr[0]] for x in motors}
        added, notes = servos.add_servos(spec, motors, rest, timestep, self.revision)
        self.notes += notes
        self.facts["added_armature"] = added
        joints = [self.model.joint(joint).name for joint in survey.simple_joints(self.model)]
        if passive := [name for name in joints if name not in rest]:
            text = f"No servo, as they are passive or mimic another joint: {listing(passive)}."
            self.notes.append(Note("derived", text))

    def _write_down(self) -> None:
        spec = self.spec
        for name in set(self.solid) - set(self.ground_pairs):
            spec.geom(name).conaffinity |= GROUND_BIT
        require_free(spec, "numerics", ["_height"])
        require_free(spec, "texts", ["_robot"])
        spec.add_key(name="default", qpos=self.qpos)
        spec.add_numeric(name="_height", data=[self.height], size=1)
        spec.stat.extent, spec.stat.center = 3.5 * self.height, [0, 0, self.height]
        write_facts(spec, feet=self.feet, wheel_radii=self.wheels, notes=self.notes, **self.facts)

    def _geoms(self, names: list[str]) -> list[int]:
        return [self.model.geom(name).id for name in names]
