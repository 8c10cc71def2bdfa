"""Makes an environment of a torch task: time limits, resets and explosions."""

from __future__ import annotations

import contextlib
import json
import math
from typing import Any, Callable, ContextManager, Iterator, Mapping

import torch
from torch import Tensor

from pql_hydra.core.env import Env, Step, zero_where
from pql_hydra.core.spec import EnvSpec
from pql_hydra.envs.boundary import FiniteActions, is_boolean
from pql_hydra.envs.explosions import ExplosionRecord, exploded, physics_columns, step_columns
from pql_hydra.envs.global_random import GlobalRandom
from pql_hydra.errors import InputError, suggest
from pql_hydra.observations.layout import (
    UNNAMED_POLICY,
    UNNAMED_PRIVILEGED,
    ObservationGroup,
    ObservationLayout,
)
from pql_hydra.runtime.capture import restore_if_capture_fails
from pql_hydra.tasks.base import MujocoTask, RunInfo, Task
from pql_hydra.tasks.fixed_conditions import fixed_conditions
from pql_hydra.tasks.state import Constants, state_slots


class TaskEnv(Env):
    guards_itself = True  # in code that is compiled and captured

    def __init__(
        self, task: Task, value_limit: float, evaluating: bool = False, randomize: bool = True
    ) -> None:
        self.task, self.value_limit = task, value_limit
        self.physics = task.physics if isinstance(task, MujocoTask) else None
        self.num_envs, self.device = task.num_envs, task.device
        self.max_episode_steps, self.dt = task.max_episode_steps, getattr(task, "dt", self.dt)
        self.age = torch.zeros(self.num_envs, dtype=torch.int64, device=self.device)
        self.run_info = RunInfo(self.age.new_zeros(()), evaluating, randomize)
        if isinstance(getattr(task, "run_info", None), RunInfo):  # not an attribute of its own
            task.run_info = self.run_info
        self._as_made = {name: x.clone() for name, x in self._own_tensors().items()}
        self._constants = Constants(task, self._physics_tensors())
        task.reset_all_envs()
        layout = self._layout()
        # Capture freezes Python values, which a task that claims nothing may well depend on.
        self._pure_methods = vars(type(task)).get("pure_methods", ())
        capturable = self._pure_methods and self.device.type != "cpu"
        self.capturable_with = [task.generator] if capturable else []
        self.compile_seconds = getattr(self.physics, "compile_seconds", 0.0)
        low, high = (tuple(map(float, bound)) for bound in (task.action_low, task.action_high))
        # A checkpoint that held one of NumPy's numbers could not be read back.
        facts = json.loads(json.dumps(task.deployment_facts(), default=lambda x: x.tolist()))
        self.spec = EnvSpec.of(layout, low, high, facts=facts)
        self._finite = FiniteActions(self.spec, self.num_envs, self.device)
        self._random, self._steps = GlobalRandom(), 0
        self._flags: set[str] | None = None
        columns = step_columns(self.spec, policy_is_state=self.physics is None)
        if self.physics is not None:
            columns = {**physics_columns(self.physics.model), **columns}
        self._record = ExplosionRecord(columns, value_limit, self.device)

    def reset(self, seed: int, stagger: bool = False) -> Tensor:
        self.task.generator.manual_seed(seed)
        with self._state_in_place(), self._own_random(seed), fixed_conditions(self.run_info):
            self.task.reset_all_envs()
        self.age.zero_()
        if stagger:
            self.age.random_(self.task.max_episode_steps, generator=self.task.generator)
        with self._own_random():
            return self._zero_if_unusable(self._observe())

    def compile(self, compiler: Callable[[Callable[..., Any]], Callable[..., Any]]) -> None:
        for name in self._pure_methods:
            setattr(self.task, name, compiler(getattr(self.task, name)))
        vars(self)["_judge"] = compiler(self._judge)

    def step(self, action: Tensor) -> Step:
        restore_if_capture_fails(self, self.task, *self.task.state_owners().values())
        self._steps += 1
        if self.physics is not None and math.log2(self._steps).is_integer():  # 1, 2, 4 and so on
            self.physics.check_model()
            self._constants.check()
        with self._state_in_place(), self._own_random():
            return self._step(self._finite(action))

    def _own_random(self, seed: int | None = None) -> ContextManager[None]:
        return contextlib.nullcontext() if self._pure_methods else self._random.in_use(seed)

    def _zero_if_unusable(self, obs: Tensor) -> Tensor:
        """An unusable first observation becomes zeros, and that environment's next step is bad."""
        unusable = self._exploded(obs)
        if not self._may_be_any(unusable):
            return obs
        self._record.note(unusable, obs=obs)
        self.age.masked_fill_(unusable, -1)
        return zero_where(unusable, obs)

    def _exploded(self, obs: Tensor, *others: Tensor) -> Tensor:
        """Where there is no physics to look at, the policy's observations stand for its state."""
        if self.physics is not None:
            return exploded(self.value_limit, obs[:, :0], obs, *others)
        spec = self.spec
        return exploded(self.value_limit, spec.policy_obs(obs), spec.privileged_obs(obs), *others)

    def _may_be_any(self, mask: Tensor) -> bool:
        """On a CPU, reading the mask is free and saves work. On a GPU it would stall the stream."""
        return self.device.type != "cpu" or bool(self.capturable_with) or bool(mask.any())

    @contextlib.contextmanager
    def _state_in_place(self) -> Iterator[None]:
        """A graph reads fixed addresses, so what the task rebinds is copied back to them."""
        slots = state_slots(self.task).values() if self.capturable_with else ()
        before = [(owner, name, getattr(owner, name)) for owner, name in slots]
        yield
        rebound = [  # copies, as one attribute may have taken over another's tensor
            (owner, name, old, getattr(owner, name).clone())
            for owner, name, old in before
            if getattr(owner, name) is not old
        ]
        for owner, name, old, value in rebound:
            setattr(owner, name, old.copy_(value))

    def _step(self, action: Tensor) -> Step:
        reward, terminated, logged = self.task.step(action)
        if not self.run_info.evaluating:
            self.run_info.steps += self.num_envs + self.run_info.other_envs
        info = {name: self._column(name, self._for_each(x)) for name, x in logged.items()}
        reward, terminated = self._column("reward", reward), self._column("terminated", terminated)
        if self._flags is None:
            self._flags = {name for name, x in logged.items() if is_boolean(x)}
        obs = self._observe()
        step, ended, broken = self._judge(obs, reward, terminated, info)
        if self._may_be_any(ended):
            if self._may_be_any(broken):
                self._note(broken, obs, reward)
            with fixed_conditions(self.run_info):
                self.task.reset(ended)
        elif self._pure_methods:  # others may draw noise, so they observe twice on every device
            return step
        obs = torch.where(ended[:, None], self._observe(), step.next_obs)
        return step._replace(obs=self._zero_if_unusable(obs))

    def _judge(
        self, obs: Tensor, reward: Tensor, terminated: Tensor, info: dict[str, Tensor]
    ) -> tuple[Step, Tensor, Tensor]:
        """The step as it is before any reset, the environments that need one, and those that have
        exploded in this step."""
        reward, physics = reward.float(), self.physics
        if physics is None:
            broken = self._exploded(obs, reward)
        else:
            broken = exploded(self.value_limit, physics.qvel, physics.qpos, obs, reward)
            broken |= physics.failed
        bad = broken | (self.age < 0)
        info = {name: zero_where(bad, value.float()) for name, value in info.items()}
        obs, reward = zero_where(bad, obs), zero_where(bad, reward)
        self.age += 1
        terminated = terminated.bool() & ~bad
        timed_out = self.age >= self.task.max_episode_steps
        if (sooner := self.task.reached_time_limit()) is not None:
            timed_out = timed_out | sooner
        truncated = timed_out & ~terminated & ~bad
        ended = terminated | truncated | bad
        self.age.masked_fill_(ended, 0)
        return Step(obs, obs, reward, terminated, truncated, ~bad, bad, info), ended, broken

    def _note(self, broken: Tensor, obs: Tensor, reward: Tensor) -> None:
        values = {"obs": obs, "reward": reward}
        if self.physics is not None:
            values.update(
                failed=self.physics.failed, qvel=self.physics.qvel, qpos=self.physics.qpos
            )
        self._record.note(broken, **values)

    def explosion_cause(self) -> str | None:
        if self.physics is not None and any(self._record.latest("failed")):
            # Warp has only one way to fail.
            return f"MuJoCo gave up with {getattr(self.physics, 'failure', 'mjWARN_BADQACC')}"
        return self._record.cause()

    def set_run_steps(self, steps: int) -> None:
        self.run_info.steps.fill_(steps)

    def flag_terms(self) -> set[str]:
        return set(self._flags or ())

    def check(self) -> None:
        if self.physics is not None:
            self.physics.check_model()
            self.physics.check()
            self._constants.check()

    def state_dict(self) -> dict[str, Any]:
        return {
            "age": self.age,
            "generator": self.task.generator.get_state(),
            "random": None if self._pure_methods else self._random.state_dict(),
            "task": self._task_state(),
            "physics": {} if self.physics is None else self.physics.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.age.copy_(state["age"])
        self.task.generator.set_state(state["generator"])
        if state.get("random"):
            self._random.load_state_dict(state["random"])
        slots = state_slots(self.task)
        for key, value in state["task"].items():
            if key not in slots and "." in key:  # of a term that is gone, or has yet to be logged
                continue
            owner, name = slots.get(key, (self.task, key))
            current = getattr(owner, name, None)
            if isinstance(current, Tensor) and current._base is not None:
                current.copy_(value)  # a view, of the physics perhaps, must stay one
            else:
                setattr(owner, name, value.to(self.device, copy=True))
        if self.physics is not None:
            self.physics.load_state_dict(state["physics"])

    def lasting_state(self) -> dict[str, Any]:
        """The task's tensors, less its constants. A reset then overwrites what does not last."""
        return {name: x for name, x in self._own_tensors().items() if self._lasts(name, x)}

    def _lasts(self, name: str, value: Tensor) -> bool:
        if self.run_info.other_envs and value.shape[:1] == (self.num_envs,):
            return True  # as another process's rows may have changed
        made = self._as_made.get(name)
        return made is None or not (value.dtype == made.dtype and value.equal(made))

    def load_lasting_state(self, state: dict[str, Any], steps: int) -> None:
        self.run_info.steps.fill_(steps + steps // self.num_envs * self.run_info.other_envs)
        slots = state_slots(self.task)
        for name, current in self._own_tensors().items():
            if name in state and state[name].shape == current.shape:  # or the task was edited
                setattr(*slots[name], state[name].to(current.device, copy=True))

    def _task_state(self) -> dict[str, Tensor]:
        return {name: getattr(*slot) for name, slot in state_slots(self.task).items()}

    def _own_tensors(self) -> dict[str, Tensor]:
        """Less the task's undeclared views and physics' tensors, which must stay what they are."""
        shared = self._physics_tensors()
        return {
            name: x
            for name, x in self._task_state().items()
            if "." in name or (x._base is None and id(x) not in shared)
        }

    def _physics_tensors(self) -> set[int]:
        return {id(x) for x in getattr(self.physics, "__dict__", {}).values()}

    def _for_each(self, value: Tensor | float) -> Tensor:
        if not isinstance(value, Tensor):
            return torch.full((self.num_envs,), float(value), device=self.device)
        return value.to(self.device).expand(self.num_envs) if value.dim() == 0 else value

    def _observe(self) -> Tensor:
        """Always a copy, as a task may hand out its own state."""
        return self.spec.layout.pack(*self._groups())

    def _groups(self) -> list[Mapping[str, Tensor]]:
        """The policy's named terms, then the privileged ones."""
        groups = {UNNAMED_POLICY: self.task.observe(), UNNAMED_PRIVILEGED: self.task.privileged()}
        return [{name: x} if isinstance(x, Tensor) else x or {} for name, x in groups.items()]

    def _layout(self) -> ObservationLayout:
        groups, unnormalized = self._groups(), self.task.unnormalized_terms
        for group in groups:
            for name, value in group.items():
                if value.dim() < 2 or len(value) != self.num_envs:
                    raise self._wrong_shape(name, value, f"[{self.num_envs}, columns]")
        names = [name for group in groups for name in group]
        for name in unnormalized:
            if name not in names:
                raise InputError(
                    f"{type(self.task).__name__}.unnormalized_terms: there is no observation "
                    f"{name}. {suggest(name, names)}"
                )
        shapes = [{name: value.shape[1:] for name, value in group.items()} for group in groups]
        return ObservationLayout(*(ObservationGroup.of(group, unnormalized) for group in shapes))

    def _column(self, name: str, value: Tensor) -> Tensor:
        value = value[:, 0] if value.shape[1:] == (1,) else value
        if value.shape != (self.num_envs,):
            raise self._wrong_shape(name, value, f"[{self.num_envs}]")
        return value

    def _wrong_shape(self, name: str, value: Tensor, wanted: str) -> InputError:
        task = type(self.task).__name__
        return InputError(f"{task}: {name} has shape {list(value.shape)}, not {wanted}.")
