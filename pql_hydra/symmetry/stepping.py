"""Steps environments beside their mirror images, with random actions."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator, NamedTuple

import torch
from torch import Tensor

from pql_hydra.core.spec import EnvSpec
from pql_hydra.envs.task_env import TaskEnv
from pql_hydra.physics.base import VARIABLE
from pql_hydra.symmetry.mirror import NoMirror, SignedPermutation
from pql_hydra.symmetry.model_mirror import FREE, ModelMirror
from pql_hydra.tasks.legged.commands import VelocityCommand
from pql_hydra.tasks.legged.difficulty import Difficulty
from pql_hydra.tasks.legged.gait import GaitClock
from pql_hydra.tasks.term_task import TermTask

STEPS, STARTS = 32, 16
HELD_STEPS = 4  # of each random action, so that joints travel far
THROW = (1.0, 1.0, 2.5, 10.0, 10.0, 5.0)  # m/s and rad/s: enough to overturn a stable robot


class Pair(NamedTuple):
    """The same quantity, [rows, ...], in the environments and in their images."""

    original: Tensor
    image: Tensor


class Record(NamedTuple):
    obs: Pair
    reward: Pair
    reward_terms: dict[str, Pair]
    terminated: Pair
    #: In the step. That of the originals is mirrored, so the two should be equal.
    qvel_change: Pair


class Stepper:
    """`env` and `image` are two builds of one task. They get the same random numbers, so whatever
    a user's own term draws is the same in both, and what it computes follows from the physics."""

    def __init__(
        self,
        env: TaskEnv,
        image: TaskEnv,
        model: ModelMirror,
        actions: SignedPermutation,
        spec: EnvSpec,
    ) -> None:
        self.env, self.image, self.model, self.actions = env, image, model, actions
        self._low, self._high = torch.tensor(spec.action_low), torch.tensor(spec.action_high)
        self._generator = torch.Generator().manual_seed(0)
        # From gentle in the first environment to violent in the last.
        self._strength = torch.linspace(0.1, 1, env.num_envs)[:, None]
        for state in (*_states(env.task), *_states(image.task)):
            if isinstance(state, Difficulty):  # a term may be lopsided only at full speed
                state.share.fill_(1)

    def first_observations(self) -> Tensor:
        """A step after each of many starts, with noise, and with every timed event."""
        env, rows = self.env, []
        for seed in range(STARTS):
            env.reset(seed)
            self._spread_phases()
            if isinstance(env.task, TermTask):
                for event in env.task.timed_events().values():
                    event(env.task, torch.ones(env.num_envs, dtype=torch.bool))
            step = env.step(self._in_bounds(self._random_action()))
            rows.append(step.next_obs[step.valid])
        return torch.cat(rows)

    def side_by_side(self) -> Record:
        """Each step starts from an exact image, so that small differences do not grow."""
        self._start()
        with _undisturbed(self.env), _undisturbed(self.image):
            record = _joined(self._steps())
        if len(record.qvel_change.image) < STEPS * self.env.num_envs / 8:
            raise NoMirror("too few episodes last beside their mirror images")
        return record

    def _steps(self) -> list[Record]:
        env, image = self.env, self.image
        names = env.task.reward_names() if isinstance(env.task, TermTask) else []
        together = torch.ones(env.num_envs, dtype=torch.bool)
        records = []
        for index in range(STEPS):
            if index % HELD_STEPS == 0:
                action = self._random_action()
            self._mirror_state()
            before = self._qvel()
            first = env.step(self._in_bounds(action))
            second = image.step(self._in_bounds(self.actions(action)))
            rows = together & first.valid & second.valid
            going_on = rows & ~first.starts_episode() & ~second.starts_episode()
            changes = [(new - old)[going_on] for new, old in zip(self._qvel(), before)]
            records.append(
                Record(
                    Pair(first.next_obs[rows], second.next_obs[rows]),
                    Pair(first.reward[rows], second.reward[rows]),
                    {name: Pair(first.info[name][rows], second.info[name][rows]) for name in names},
                    Pair(first.terminated[rows].float(), second.terminated[rows].float()),
                    Pair(*changes),
                )
            )
            together &= first.starts_episode() == second.starts_episode()
        return records

    def _start(self) -> None:
        physics: Any = self.env.physics
        image_physics: Any = self.image.physics
        for env in (self.env, self.image):
            env.reset(STARTS)
        for field in VARIABLE:
            if field in physics.state_dict():
                image_physics.vary(field, self.model.parameters(field, physics.varied(field)))
        for env in (self.env, self.image):
            if isinstance(env.task, TermTask):
                for state in env.task.states.values():
                    state.start(env.task)  # which may read the drawn parameters
        self._spread_phases()
        model = physics.model
        for at in model.jnt_dofadr[model.jnt_type == FREE]:
            throw = torch.tensor(THROW) * self._uniform(6)
            throw[:, 2] = THROW[2]
            physics.qvel[:, at : at + 6] += self._strength**2 * throw

    def _mirror_state(self) -> None:
        task: Any = self.env.task
        image: Any = self.image.task
        image.generator.set_state(task.generator.get_state())
        image.physics.qpos[:] = self.model.qpos(task.physics.qpos)
        image.physics.qvel[:] = self.model.qvel(task.physics.qvel)
        for state, mirrored in zip(_states(task), _states(image)):
            if isinstance(state, VelocityCommand):
                mirrored.command = state.command * torch.tensor([1, -1, -1])
                mirrored.target_heading = -state.target_heading
            elif isinstance(state, GaitClock):  # a foot is half a cycle from the one across
                mirrored.phase = (state.phase + 0.5) % 1

    def _spread_phases(self) -> None:
        """Every episode starts on the same foot, which does not make a task lopsided."""
        for state in _states(self.env.task):
            if isinstance(state, GaitClock):
                state.phase = self._uniform(1)[:, 0] % 1

    def _qvel(self) -> Pair:
        task: Any = self.env.task
        image: Any = self.image.task
        return Pair(self.model.qvel(task.physics.qvel), image.physics.qvel.clone())

    def _random_action(self) -> Tensor:
        return (2 * self._strength * self._uniform(len(self._low))).clamp(-1, 1)

    def _in_bounds(self, action: Tensor) -> Tensor:
        return (self._high + self._low) / 2 + action * (self._high - self._low) / 2

    def _uniform(self, width: int) -> Tensor:
        return 2 * torch.rand(self.env.num_envs, width, generator=self._generator) - 1


@contextlib.contextmanager
def _undisturbed(env: TaskEnv) -> Iterator[None]:
    """Without noise and timed events, which would not be mirror images of each other."""
    task, randomize = env.task, env.run_info.randomize
    env.run_info.randomize = False
    if isinstance(task, TermTask):
        task.muted = tuple(task.timed_events())
    yield
    env.run_info.randomize = randomize
    if isinstance(task, TermTask):
        task.muted = ()


def _states(task: Any) -> list[Any]:
    return list(task.state_owners().values())


def _joined(records: list[Record]) -> Record:
    def join(pairs: Any) -> Pair:
        return Pair(*map(torch.cat, zip(*pairs)))

    obs, reward, terms, terminated, changes = zip(*records)
    by_name = {name: join(step[name] for step in terms) for name in terms[0]}
    return Record(join(obs), join(reward), by_name, join(terminated), join(changes))
