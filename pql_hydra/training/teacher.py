"""Environments whose observations end with a trained policy's action, for a student to copy."""

from __future__ import annotations

import copy
from typing import Any, Mapping

import torch
from torch import Tensor

from pql_hydra.core.env import Env, Step
from pql_hydra.core.policy_state import PolicyState
from pql_hydra.envs.wrappers import Frames, WrapperWithFrames, innermost
from pql_hydra.errors import InputError
from pql_hydra.runs.loading import agent_of
from pql_hydra.tasks.term_task import TermTask

KEPT = ("spec", "robot", "algo", "agent", "config", "symmetry")  # of a teacher's checkpoint


def teacher_from(content: Mapping[str, Any], source: str) -> dict[str, Any]:
    """What a student's checkpoints hold of its teacher, so as to outlast the teacher's folder."""
    moments = agent_of(content, source).optimizer_state()
    kept = {key: content[key] for key in KEPT if key in content}
    kept["agent"] = {name: x for name, x in content["agent"].items() if name not in moments}
    return {**copy.deepcopy(kept), "without_optimizers": True}


class WithTeacher(WrapperWithFrames):
    """The teacher gets its own observations, by the names of their terms, and its own history."""

    def __init__(self, env: Env, content: Mapping[str, Any], source: str) -> None:
        super().__init__(env)
        self.teacher = agent_of(content, source).to(env.device)
        self._group = group = self.teacher.spec.layout.policy
        changes = content.get("config", {}).get("task", {}).get("kwargs", {}).get("terms")
        # A task of terms works them out afresh. Any other must have them in its rows.
        task = getattr(innermost(env), "task", None)
        observe = task.observer(changes) if isinstance(task, TermTask) else None
        self._terms = env.spec.layout.unpack if observe is None else lambda _obs: observe()
        example = self._terms(torch.empty(1, env.spec.critic_dim))
        have = {name: value[0].numel() for name, value in example.items()}
        for term in group.terms:
            if have.get(term.name) != term.size:
                raise InputError(
                    f"{source} observes {term.name}, {term.size} wide, which this task lacks. "
                    f"It has: {', '.join(f'{k} ({x})' for k, x in have.items())}."
                )
        self.frames = Frames(env.num_envs, group.history, group.frame_size, env.device)
        self.policy_state = PolicyState(self.teacher, env.num_envs)

    def reset(self, seed: int, stagger: bool = False) -> Tensor:
        obs = self.env.reset(seed, stagger)
        self.policy_state.restart()
        return self._labelled(obs, self.frames.start(self._frame(obs)))

    def step(self, action: Tensor) -> Step:
        step = self.env.step(action)
        self.policy_state.follow(step)
        seen = self.frames.push(self._frame(step.obs), step)
        return step._replace(obs=self._labelled(step.obs, seen))

    def state_dict(self) -> dict[str, Any] | None:
        state = super().state_dict()
        return None if state is None else {**state, **self.policy_state.tensors()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        for name, tensor in self.policy_state.tensors().items():
            tensor.copy_(state[name])

    def _frame(self, obs: Tensor) -> Tensor:
        frame = torch.cat(self._group.flattened(self._terms(obs)), 1)
        return frame.to(obs).nan_to_num(0.0, 0.0, 0.0)

    def _labelled(self, obs: Tensor, seen: Tensor) -> Tensor:
        return torch.cat([obs, self.policy_state.act(self.teacher, seen)], 1)
