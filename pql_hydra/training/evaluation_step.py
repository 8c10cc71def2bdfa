"""A step of a run's evaluations, which on a CPU is compiled once the run has proved long."""

from __future__ import annotations

from typing import Any, Callable

import torch
from torch import Tensor

from pql_hydra.core.agent import Agent
from pql_hydra.core.env import Env, Step
from pql_hydra.core.policy_state import PolicyState
from pql_hydra.envs.task_env import TaskEnv
from pql_hydra.envs.wrappers import innermost
from pql_hydra.runtime.compiler import Deferred, can_compile
from pql_hydra.runtime.inductor import wait_for_builds

#: Transitions, and not seconds, so that a seed gives the same evaluations on any machine.
COMPILE_AFTER = 500_000


class EvaluationStep:
    """With so few environments, eager torch takes longer than the physics. On a GPU, capture
    removes that time."""

    def __init__(self, agent: Agent, env: Env, compile: bool) -> None:
        self.agent, self.env = agent, env
        self._functions: list[Deferred] = []
        self._command = self._defer(self.command)
        is_torch_task = isinstance(innermost(env), TaskEnv) and env.device.type == "cpu"
        self._will_compile = compile and is_torch_task and can_compile("cpu")
        if self._will_compile:
            env.compile(self._defer)

    def __call__(self, state: PolicyState, obs: Tensor) -> Step:
        step = self.env.step(self._command(state, obs))
        state.follow(step)
        return step

    def command(self, state: PolicyState, obs: Tensor) -> Tensor:
        return self.agent.to_task_units(state.act(self.agent, obs)).contiguous()

    def needs_preparing(self, env_steps: int) -> bool:
        return self._will_compile and env_steps >= COMPILE_AFTER

    @torch.no_grad()
    def prepare(self, announce: Callable[[str], None]) -> None:
        """An evaluation starts with a reset, so the step that this takes leaves no trace."""
        announce("evaluation")
        self(PolicyState(self.agent, self.env.num_envs), self.env.reset(0).clone())
        for function in self._functions:
            function.prepare()
        wait_for_builds()
        for function in self._functions:
            function.use_compiled()
        self._will_compile = False

    def _defer(self, function: Callable[..., Any], device_type: str = "cpu") -> Deferred:
        self._functions.append(Deferred(function, device_type))
        return self._functions[-1]
