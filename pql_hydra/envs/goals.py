"""How a task scores a goal that it did not set, for `algo.hindsight`."""

from __future__ import annotations

import contextlib
from typing import Any, Callable

import numpy as np
import torch
from torch import Tensor

from pql_hydra.buffers.goals import ACHIEVED, DESIRED, Goals
from pql_hydra.core.env import Env
from pql_hydra.envs.settings import TaskSettings
from pql_hydra.envs.task_env import TaskEnv
from pql_hydra.envs.wrappers import innermost
from pql_hydra.errors import InputError
from pql_hydra.tasks.base import Task

GoalFunction = Callable[[Any, Any], np.ndarray]


def goals_of(env: Env, task: TaskSettings, stack: contextlib.ExitStack) -> Goals:
    """`stack` closes what this opens."""
    shapes = {slot.term.name: slot.term.shape for slot in env.spec.layout.slots()}
    if ACHIEVED not in shapes or shapes[ACHIEVED] != shapes.get(DESIRED):
        found = ", ".join(f"{name} {list(shape)}" for name, shape in shapes.items())
        raise InputError(
            f"algo.hindsight needs the observations {ACHIEVED} and {DESIRED}, of one shape. "
            f"{task.label} has {found}."
        )
    inner = innermost(env)
    if isinstance(inner, TaskEnv):
        return Goals(env.spec, _TaskGoal(inner.task, shapes[ACHIEVED]).outcome, on_host=False)
    if task.library != "gym":
        raise InputError(f"algo.hindsight is for Gymnasium and torch tasks, not for {task.label}.")
    import gymnasium

    from pql_hydra.envs.gymnasium import find_spec

    # Its own instance, as the learners call it while the actor steps.
    own = stack.enter_context(gymnasium.make(find_spec(str(task.id)), **task.kwargs))
    return Goals(env.spec, _GymGoal(own, task.label, shapes[ACHIEVED]).outcome, on_host=True)


class _TaskGoal:
    def __init__(self, task: Task, shape: tuple[int, ...]) -> None:
        self.task, self.shape, name = task, shape, type(task).__name__
        if type(task).goal_outcome is Task.goal_outcome:
            raise InputError(f"algo.hindsight needs {name}.goal_outcome(achieved, desired).")
        count = task.num_envs + 1  # which the task's own state does not broadcast to
        goal = torch.zeros(count, *shape, device=task.device)
        try:
            reward, terminated = task.goal_outcome(goal, goal)[:2]
        except RuntimeError as error:
            raise InputError(
                f"{name}.goal_outcome must take any number of goals, and read nothing that is "
                f"of one environment: {error}"
            ) from None
        if reward.shape != (count,) or terminated.shape != (count,):
            raise InputError(f"{name}.goal_outcome must give a reward and a flag for each goal.")

    def outcome(self, achieved: Tensor, desired: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        found = self.task.goal_outcome(
            achieved.unflatten(1, self.shape), desired.unflatten(1, self.shape)
        )
        return found[0].float(), found[1].bool()


class _GymGoal:
    """Through `compute_reward`, and `compute_terminated` if there is one."""

    def __init__(self, env: Any, label: str, shape: tuple[int, ...]) -> None:
        self.shape = shape
        if not env.has_wrapper_attr("compute_reward"):
            raise InputError(f"algo.hindsight needs compute_reward, which {label} lacks.")
        obs = env.reset(seed=0)[0]
        self._example = np.stack([obs[ACHIEVED], obs[DESIRED]]).astype(np.float32)
        try:
            self.reward, self.terminated = self._for_batches(env, "compute_reward"), None
            if env.has_wrapper_attr("compute_terminated"):
                self.terminated = self._for_batches(env, "compute_terminated")
        except KeyError as error:
            raise InputError(
                f"algo.hindsight scores goals with an empty info, but {label} reads {error} there."
            ) from None

    def outcome(self, achieved: Tensor, desired: Tensor, ended: Tensor) -> tuple[Tensor, Tensor]:
        found, wanted = (x.cpu().numpy().reshape(-1, *self.shape) for x in (achieved, desired))
        reward = self.reward(found, wanted)
        if self.terminated is not None:
            ends = torch.tensor(self.terminated(found, wanted) != 0)
        else:  # a goal is taken to have ended an episode in which it paid in full
            ends = ended.cpu() & torch.tensor(reward >= self.reward(found, found))
        return torch.tensor(reward).to(achieved), ends.to(achieved.device)

    def _for_batches(self, env: Any, name: str) -> GoalFunction:
        """Gymnasium's interface asks for one goal at a time. Many environments take a batch too,
        which is far quicker, and some give a wrong answer for one."""
        function = env.get_wrapper_attr(name)

        def one_at_a_time(achieved: Any, desired: Any) -> np.ndarray:
            values = [function(found, wanted, {}) for found, wanted in zip(achieved, desired)]
            return np.array(values, np.float32).reshape(-1)

        def at_once(achieved: Any, desired: Any) -> np.ndarray:
            return np.asarray(function(achieved, desired, [{}] * len(achieved)), np.float32)

        # Goals that are reached and that are not, in a number that no goal's size is likely to be.
        probe = self._example[[0] * 10 + [1]], self._example[[1] * 9 + [0, 1]]
        expected = one_at_a_time(*probe)
        with contextlib.suppress(ValueError, TypeError, IndexError, AttributeError):
            if (found := at_once(*probe)).shape == expected.shape and np.allclose(found, expected):
                return at_once
        return one_at_a_time
