"""The one check that a saved policy fits a task. Every command that pairs them calls it.

The layout of observations and actions must be the same. So must the robot and its servos, except
where the difference comes from a `task.kwargs` key that was changed on purpose.
"""

from __future__ import annotations

import contextlib
import copy
from typing import Any, Iterator, Literal, Mapping

import numpy as np

from pql_hydra.core.env import Env
from pql_hydra.core.spec import EnvSpec
from pql_hydra.envs.backend import Backend
from pql_hydra.envs.factory import build_env
from pql_hydra.envs.wrappers import innermost
from pql_hydra.errors import InputError
from pql_hydra.observations.layout import ObservationGroup
from pql_hydra.physics.robot_facts import robot_facts
from pql_hydra.runs.action_scale import saved_action_scale
from pql_hydra.settings import flatten

#: The policy runs, or its run goes on; a new run starts from its weights; or it teaches one.
Use = Literal["run", "start", "teach"]

BOUNDS = ("task.action_low", "task.action_high")
MEANING = ("control_dt", "default_pose", "action_scale")  # of an action
SERVOS = ("stiffness", "damping", "torque_limit", "base_pose", "gait_period", "physics_dt")
NO_KEY_EXCUSES = {"start": BOUNDS, "teach": BOUNDS + MEANING}
# mjlab and Isaac Lab give these as means over randomised environments.
ABSOLUTE_TOLERANCE = {"default_pose": 0.01}
RELATIVE_TOLERANCE = 0.005


def robot_of(env: Env, backend: Backend) -> dict[str, dict[str, Any]]:
    """For a checkpoint. Empty unless the model is the user's: ours come with the package."""
    inner: Any = innermost(env)
    physics = getattr(inner, "physics", None)
    if physics is None or not backend.has_users_model():
        return {}
    return robot_facts(physics.model)


def require_fit(
    content: Mapping[str, Any], source: str, env: Env, backend: Backend, use: Use = "run"
) -> None:
    """Raises InputError, naming the difference, unless the policy in the checkpoint `content`
    fits `env`, which `backend` made."""
    theirs = EnvSpec.from_dict(content["spec"])
    robot = content.get("robot", {})
    now = robot_of(env, backend)
    if backend.stored_model and backend.stored_model.copy.are_unchanged():
        robot = {}  # the same files, whatever a newer MuJoCo makes of them
    elif backend.model_is_chosen or use != "run":
        robot = {**robot, "dynamics": {}}  # other masses or friction are then the point
    problems = list(_action_differences(theirs, env.spec))
    if use != "teach":  # a teacher is shown its own terms
        problems = [*_observation_differences(theirs, env.spec), *problems]
    problems += _order_differences(robot.get("order", {}), now.get("order", {}))
    same_clips = theirs.facts.get("clip_sha256") == env.spec.facts.get("clip_sha256")
    if use == "run" and not same_clips and not backend.motion_is_chosen:
        problems.append(f"{backend.motion_path()} is not the motion that it was trained on.")
    if not problems:
        saved, ours = _settings(theirs, robot, use), _settings(env.spec, now, use)
        names = _differing(saved, ours)
        if names:
            chosen = _changed_by_keys(content, backend, str(env.device), saved, ours, use)
            chosen.difference_update(NO_KEY_EXCUSES.get(use, ()))
            if backend.task.kwargs.get("action_scale", "unset") == saved_action_scale(content):
                chosen.discard("action_scale")  # the task was asked for the saved one
            names = [name for name in names if name not in chosen]
        joints = theirs.facts.get("joint_names", ())
        problems = [_describe_difference(name, saved[name], ours[name], joints) for name in names]
    if problems:
        more = f" In all, {len(problems)} things differ." if len(problems) > 2 else ""
        raise InputError(
            f"{source} does not fit {backend.task.label}. {' '.join(problems[:2])}{more}"
        )


def _observation_differences(theirs: EnvSpec, ours: EnvSpec) -> Iterator[str]:
    old, new = theirs.layout, ours.layout
    if old.policy.history != new.policy.history:
        yield f"It has task.history={old.policy.history}, not {new.policy.history}."
        return
    if theirs.describe() != ours.describe():
        yield f"It is for other dimensions: {theirs.describe()}, and this task {ours.describe()}."
    yield from _group_differences("policy", old.policy, new.policy)
    yield from _group_differences("privileged", old.privileged, new.privileged)


def _group_differences(name: str, old: ObservationGroup, new: ObservationGroup) -> Iterator[str]:
    """By size, not by shape, as a row is the same either way."""
    all_normalized = all(term.normalize for term in (*old.terms, *new.terms))
    if (old.is_unnamed or new.is_unnamed) and all_normalized:
        return
    if _listed(old) != _listed(new):
        yield f"Its {name} observations are {_listed(old)}. This task's are {_listed(new)}."


def _listed(group: ObservationGroup) -> str:
    entries = [
        f"{term.name} ({term.size}{'' if term.normalize else ', normalize=false'})"
        for term in group.terms
    ]
    return ", ".join(entries) or "none"


def _action_differences(theirs: EnvSpec, ours: EnvSpec) -> Iterator[str]:
    if theirs.action_dim != ours.action_dim:
        yield f"It has {theirs.action_dim} actions, and this task has {ours.action_dim}."
        return
    pairs = zip(*(spec.facts.get("joint_names", ()) for spec in (theirs, ours)))
    for index, (old, new) in enumerate(pairs):
        if old != new:
            yield f"Its joint_names differ: action {index} drives {old}, and here {new}."
            return


def _order_differences(theirs: Mapping[str, Any], ours: Mapping[str, Any]) -> Iterator[str]:
    """Of the parts that both have. A task that reads `qpos` or `sensordata` depends on it."""
    for kind in sorted(theirs.keys() & ours.keys()):
        old = [name for name in theirs[kind] if name in ours[kind]]
        new = [name for name in ours[kind] if name in theirs[kind]]
        moved = [(a, b) for a, b in zip(old, new) if a != b]
        if moved:
            yield f"The model's {kind} are in another order: {moved[0][1]} for {moved[0][0]}."


def _settings(spec: EnvSpec, robot: Mapping[str, Any], use: Use) -> dict[str, Any]:
    found: dict[str, Any] = dict(zip(BOUNDS, (spec.action_low, spec.action_high)))
    found.update({key: spec.facts[key] for key in (*MEANING, *SERVOS) if key in spec.facts})
    if use != "teach":
        found.update(flatten(spec.facts.get("observation_settings", {}), "observation setting "))
    found.update(robot.get("structure", {}))
    found.update(robot.get("dynamics", {}))
    return found


def _differing(theirs: Mapping[str, Any], ours: Mapping[str, Any]) -> list[str]:
    return [name for name, x in theirs.items() if name in ours and not _close(name, x, ours[name])]


def _close(name: str, old: Any, new: Any) -> bool:
    if isinstance(old, (list, tuple)) and isinstance(new, (list, tuple)):
        return len(old) == len(new) and all(_close(name, *pair) for pair in zip(old, new))
    if isinstance(old, (int, float)) and isinstance(new, (int, float)):
        return bool(np.isclose(old, new, RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE.get(name, 1e-6)))
    return bool(old == new)


def _changed_by_keys(
    content: Mapping[str, Any],
    backend: Backend,
    device: str,
    theirs: Mapping[str, Any],
    ours: Mapping[str, Any],
    use: Use,
) -> set[str]:
    """The settings that are the saved run's again when the keys that differ from it are put back,
    and those that such a key names. Any other difference has a second cause."""
    saved, given = content.get("config", {}).get("task", {}).get("kwargs", {}), backend.task.kwargs
    kwargs = {key: saved[key] for key in given if key in saved}
    for key in given.keys() & {backend.model_key(), backend.motion_key()}:
        kwargs[key] = given[key]
    if kwargs == given:
        return set()
    before = copy.copy(backend)
    before.task = backend.task.model_copy(update={"kwargs": kwargs})
    try:
        env = build_env(before, 1, device, secondary=True)
    except (InputError, TypeError):  # the task needs a key that the saved one did not have
        return set()
    with contextlib.closing(env):
        put_back = _settings(env.spec, robot_of(env, before), use)
    named = {key for key in given if given[key] != kwargs.get(key)}
    with_another_cause = set(_differing(theirs, put_back)) - named
    return set(_differing(put_back, ours)) - with_another_cause


def _describe_difference(name: str, old: Any, new: Any, joints: Any) -> str:
    by_joint = name in (*MEANING, *SERVOS[:3]) and isinstance(old, list) and len(old) == len(joints)
    if by_joint:
        index = next(i for i, pair in enumerate(zip(old, new)) if not _close(name, *pair))
        name, old, new = f"{name} of {joints[index]}", old[index], new[index]
    return f"Its {name} is {_shown(old)}, not {_shown(new)}."


def _shown(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return f"[{','.join(map(_shown, value))}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
