"""One environment that a person watches and steers."""

from __future__ import annotations

import logging
import math
from pathlib import Path
from typing import Any, Mapping, NamedTuple, Sequence

import torch

from pql_hydra.core.agent import Agent
from pql_hydra.core.env import Env, Step, term_names
from pql_hydra.core.policy_state import PolicyState
from pql_hydra.envs.action_bounds import check_bounds
from pql_hydra.envs.backend import Backend
from pql_hydra.envs.wrappers import innermost
from pql_hydra.errors import InputError
from pql_hydra.runs.fit import require_fit
from pql_hydra.runs.loading import load_saved, steps_of
from pql_hydra.tasks.legged.commanded import CommandedTask
from pql_hydra.tasks.legged.commands import ranges_of
from pql_hydra.tasks.term_task import TermTask
from pql_hydra.tasks.terms import Term, Termination
from pql_hydra.tasks.tracking.track import Track

log = logging.getLogger(__name__)
EXPLODED = "exploded"


class Episode(NamedTuple):
    ending: str
    steps: int
    total: float  # its return


class Session:
    """Without a checkpoint, the action is the middle of its range, or random. In place of the
    former, `Track` replays its clip. A checkpoint needs `backend`, which made `env`."""

    def __init__(
        self, env: Env, checkpoint: Path | None, seed: int, backend: Backend | None = None
    ) -> None:
        self.env, self.checkpoint, self.seed, self.backend = env, checkpoint, seed, backend
        self.task: Any = getattr(innermost(env), "task", None)
        self.physics: Any = getattr(self.task, "physics", None)
        self.takes_commands = isinstance(self.task, CommandedTask)
        self.definitions: Mapping[str, Term] = {}
        if isinstance(self.task, TermTask):
            self.definitions = self.task._terms
        self.command: list[float] | None = None  # in place of the task's own
        self.last_episode: Episode | None = None
        self.agent: Agent | None = None
        self.random_actions, self.policy = False, "untrained"
        self._generator, self._read_at = torch.Generator().manual_seed(seed), -1
        if checkpoint is None:
            check_bounds(env.spec)
        self.follow()
        self.reset()

    @property
    def run_name(self) -> str:
        """The run's folder, and the checkpoint unless it is the newest."""
        if self.checkpoint is None:
            return ""
        file = self.checkpoint.absolute()
        if file.parent.name != "checkpoints":
            return file.name
        run = "/".join(file.parents[1].parts[-2:])  # the last part alone may be a job's number
        return run if file.name == "latest.pt" else f"{run}, {file.name}"

    @property
    def command_ranges(self) -> list[tuple[float, float]]:
        """Of the commands that a legged task draws: forward, left and turning."""
        commands = self.definitions.get("commands")
        arguments = commands.arguments if commands else {}
        return ranges_of(arguments.get("largest", (1.0, 1.0, 1.0)))

    @property
    def has_free_body(self) -> bool:
        return bool((self.physics.model.jnt_type == 0).any())

    def follow(self) -> None:
        """Take the checkpoint's weights, if they are newer. A bad file leaves the old ones."""
        if self.checkpoint is None:
            return
        assert self.backend is not None
        try:
            if (changed := self.checkpoint.stat().st_mtime_ns) == self._read_at:
                return
            self._read_at = changed
            agent, content = load_saved(self.checkpoint)
            require_fit(content, str(self.checkpoint), self.env, self.backend)
        except (InputError, OSError) as error:
            if self.agent is None:
                raise
            if isinstance(error, InputError):
                log.warning("%s The earlier weights stay.", error)
            return
        steps = steps_of(content)
        self.env.set_run_steps(steps)
        self.agent, self.policy = agent, f"after {steps:,} steps"
        self._policy_state = PolicyState(agent, self.env.num_envs)

    def reset(self) -> None:
        self.obs, self.seed = self.env.reset(self.seed), self.seed + 1
        if self.agent is not None:
            self._policy_state.restart()
        self.steps, self.total = 0, 0.0
        self.reward: float | None = None
        self.terms: dict[str, float] = {}
        self._hold_command()

    def steer(self, command: Sequence[float] | None) -> None:
        """Set a legged task's command. With None, the task draws its own again, at once."""
        was_steered = self.command is not None
        self.command = None if command is None else list(command)
        self.task.muted = () if command is None else ("commands",)
        self._hold_command()
        if was_steered and command is None:
            self.task.command = torch.zeros_like(self.task.command)
            if "commands" in self.definitions:
                self.definitions["commands"](self.task, torch.ones(1, dtype=torch.bool))

    @torch.no_grad()
    def step(self) -> None:
        if self.agent is not None:
            step = self._policy_state.step(self.agent, self.env, self.obs)
        else:
            if isinstance(self.task, Track):
                self.task.replays = not self.random_actions
            low, high = torch.tensor([[self.env.spec.action_low], [self.env.spec.action_high]])
            share = torch.rand(low.shape, generator=self._generator) if self.random_actions else 0.5
            step = self.env.step(low + share * (high - low))
        self.obs = step.obs
        self._hold_command()
        if step.valid or step.bad or step.truncated:  # not a step that only resets
            self._count(step)

    def push(self, speed: float) -> None:
        """The first free body, in a random level direction. Without one, every joint."""
        model, qvel = self.physics.model, self.physics.qvel[0]
        draws = torch.rand(len(qvel), generator=self._generator)
        if len(free := model.jnt_dofadr[model.jnt_type == 0]):
            angle = 2 * math.pi * draws[0]
            qvel[free[0] : free[0] + 2] += speed * torch.stack([angle.cos(), angle.sin()])
        else:
            qvel += speed * (2 * draws - 1)

    def _hold_command(self) -> None:
        if self.command is not None:
            self.task.command = torch.tensor([self.command], dtype=torch.float32)

    def _count(self, step: Step) -> None:
        self.steps += 1
        self.total += float(step.reward)
        if step.bad:  # its zeros were not measured
            self.reward, self.terms = None, {}
        else:
            self.reward = float(step.reward)
            self.terms = {name: float(step.info[name]) for name in term_names(step.info)}
        if ending := self._ending(step):
            self.last_episode = Episode(ending, self.steps, self.total)
            self.steps, self.total = 0, 0.0

    def _ending(self, step: Step) -> str | None:
        if step.bad:
            return EXPLODED
        if step.terminated:
            causes = [
                name
                for name, term in self.definitions.items()
                if isinstance(term, Termination) and self.terms.get(name)
            ]
            return f"terminated: {', '.join(causes)}" if causes else "terminated"
        return "time limit" if step.truncated else None
