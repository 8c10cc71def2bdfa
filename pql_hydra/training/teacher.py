"""Worlds whose observations end with a trained policy's action, for a student to copy."""

from __future__ import annotations

import copy
from typing import Any, Mapping

import torch
from torch import Tensor

from pql_hydra.core.env import Env, Step
from pql_hydra.core.policy_state import PolicyState
from pql_hydra.envs.wrappers import Frames, Remembering, innermost
from pql_hydra.errors import InputError
from pql_hydra.runs.loading import agent_of
from pql_hydra.tasks.term_task import TermTask

KEPT = ("spec", "robot", "algo", "agent", "config")  # of a teacher's checkpoint


def teacher_from(content: Mapping[str, Any], source: str) -> dict[str, Any]:
    """What a student's checkpoints hold of its teacher, so as to outlast the teacher's folder."""
    moments = agent_of(content, source).optimizer_state()
    kept = {key: content[key] for key in KEPT if key in content}
    kept["agent"] = {name: x for name, x in content["agent"].items() if name not in moments}
    return {**copy.deepcopy(kept), "without_optimizers": True}


class Taught(Remembering):
    """The teacher gets its own observations, by the names of their terms, and its own history."""

    def __init__(self, env: Env, content: Mapping[str, Any], source: str) -> None:
        super().__init__(env)
        self.teacher = agent_of(content, source).to(env.device)
        spec = self.teacher.spec
        terms = [(k, x.stop - x.start) for k, x in spec.groups["policy"].items()]
        newest = terms[len(terms) - len(terms) // spec.history :]
        changes = content.get("config", {}).get("task", {}).get("kwargs", {}).get("terms")
        # A task of terms works them out afresh. Any other must have them in its rows.
        task = getattr(innermost(env), "task", None)
        observe = task.observer(changes) if isinstance(task, TermTask) else None
        self._terms = self._newest_terms if observe is None else lambda _obs: observe()
        self._names = [name for name, _ in newest]
        have = {k: x.shape[1] for k, x in self._terms(torch.empty(0, env.spec.critic_dim)).items()}
        for name, width in newest:
            if have.get(name) != width:
                raise InputError(
                    f"{source} observes {name}, {width} wide, which this task lacks. It has: "
                    f"{', '.join(f'{k} ({x})' for k, x in have.items())}."
                )
        self.frames = Frames(env.num_envs, spec.history, spec.obs_dim // spec.history, env.device)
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
        terms = self._terms(obs)
        return torch.cat([terms[name] for name in self._names], 1).to(obs).nan_to_num(0.0, 0.0, 0.0)

    def _labelled(self, obs: Tensor, seen: Tensor) -> Tensor:
        return torch.cat([obs, self.policy_state.act(self.teacher, seen)], 1)

    def _newest_terms(self, obs: Tensor) -> Mapping[str, Tensor]:
        groups = self.spec.groups.values()
        return {k: obs[:, x] for group in groups for k, x in group.items() if "[t-" not in k}
