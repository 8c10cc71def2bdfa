"""Which policies the runner can run."""

from __future__ import annotations

from typing import Any, Mapping

from pql_hydra.core.agent import Agent
from pql_hydra.errors import InputError
from pql_hydra.imports import import_target
from pql_hydra.tasks.base import Task
from pql_hydra.tasks.legged.velocity import Velocity

#: The runner's name for each observation term of ours that it supplies.
RUNNER_TERMS = {
    "spin": "base_ang_vel",
    "gravity": "projected_gravity",
    "command": "velocity_commands",
    "joint_angles": "joint_pos_rel",
    "joint_speeds": "joint_vel_rel",
    "action": "last_action",
    "clock": "gait_phase",
}
#: A subclass that replaces one of these may observe or act in a way that nothing records.
DECISIVE = (
    *("observe", "default_terms", "targets", "act", "step"),
    *("spin", "gravity", "command", "joint_speeds", "phase", "stepping"),
)


def require_runnable(agent: Agent, content: Mapping[str, Any]) -> None:
    """Names all that the runner cannot supply, each with the way to train without it."""
    task_class, problems = _velocity_class(content), []
    names = [term.name for term in agent.spec.layout.policy.terms]
    if lacking := [name for name in names if not _is_supplied(name, task_class)]:
        keys = " ".join(f"task.kwargs.terms.{name}.privileged=true" for name in lacking)
        problems.append(
            f"It observes {', '.join(lacking)}, which the runner does not supply. Train with "
            f"{keys}, or distill this policy with algo=distill algo.teacher=RUN {keys}."
        )
    if agent.state_size:
        problems.append(
            "It has a state, which the runner does not keep. Train one with no memory, and give "
            "it task.history=5 instead."
        )
    if wheels := agent.spec.facts.get("wheels"):
        problems.append(
            f"It drives wheels ({', '.join(wheels)}), and the runner sends only joint angles. "
            "Train with a task.kwargs.joints that leaves them out, or use format=onnx."
        )
    if problems:
        raise InputError("\n".join(["Unitree's runner cannot run this policy.", *problems]))


def _is_supplied(name: str, task_class: Any) -> bool:
    """A user's own term may have the name of one of ours."""
    function = getattr(task_class.terms.get(name), "function", None)
    return name in RUNNER_TERMS and function is Velocity.terms[name].function


def _velocity_class(content: Mapping[str, Any]) -> Any:
    if "config" not in content:
        raise InputError(
            "This checkpoint was saved by Agent.save, so it names no task. format=unitree needs "
            "one from a run's folder."
        )
    task = content["config"]["task"]
    is_legged = "max_command" in content["spec"].get("facts", {})
    task_class = import_target("task.target", task["target"], Task) if is_legged else object
    if not issubclass(task_class, Velocity):
        raise InputError(
            f"Unitree's runner takes a policy of task=Velocity, not of {task['name']}. Train with "
            "task=Velocity task.kwargs.model=FILE, or use format=onnx."
        )
    if own := [x for x in DECISIVE if getattr(task_class, x) is not getattr(Velocity, x)]:
        raise InputError(
            f"{task_class.__name__} has its own {', '.join(own)}, which Unitree's runner cannot "
            "follow. Train with a task that only adds to Velocity's `terms`, or use format=onnx."
        )
    return task_class
