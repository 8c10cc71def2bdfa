"""A saved policy keeps its action scale under other conditions.

A legged task works its default scale out from the servos and the pose. Under a key that changes
those, a stress test would otherwise change what each action means too.
"""

from __future__ import annotations

from typing import Any, Mapping

from pql_hydra.envs.backend import Backend

KEYS_THAT_MOVE_IT = ("stiffness", "torque_limit", "pose", "keyframe")


def saved_action_scale(content: Mapping[str, Any]) -> float | dict[str, float] | None:
    """That of the checkpoint `content`, as `task.kwargs.action_scale` takes it."""
    facts = content["spec"].get("facts", {})
    scales = facts.get("action_scale", ())
    if len(set(scales)) == 1:
        return scales[0]
    return dict(zip(facts.get("joint_names", ()), scales)) or None


def keep_action_scale(backend: Backend, content: Mapping[str, Any]) -> None:
    """Gives the saved scale to the task, unless the user has given another."""
    saved, given = content["config"]["task"]["kwargs"], backend.task.kwargs
    changed = {key for key in given if given[key] != saved.get(key)}
    if "action_scale" in changed or changed.isdisjoint(KEYS_THAT_MOVE_IT):
        return
    from pql_hydra.tasks.legged.model_task import LeggedModelTask

    if issubclass(getattr(backend, "task_class", object), LeggedModelTask):
        kwargs = {**given, "action_scale": saved_action_scale(content)}
        backend.task = backend.task.model_copy(update={"kwargs": kwargs})
