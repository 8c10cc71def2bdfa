"""What stands between the trainer and every environment written elsewhere."""

from __future__ import annotations

import contextlib
import math
import threading
from typing import Any, Callable

import numpy as np
import torch
from torch import Tensor

from pql_hydra.core.env import CLOSE_SECONDS, Env, Step, zero_where
from pql_hydra.core.spec import EnvSpec
from pql_hydra.envs.backend import Backend
from pql_hydra.envs.explosions import ExplosionRecord, exploded, step_columns
from pql_hydra.envs.global_random import GlobalRandom
from pql_hydra.errors import InputError

STEP_FLAGS = ("terminated", "truncated", "valid", "bad")


class FiniteActions:
    """Copies actions. One that is not finite becomes the nearest to zero that is allowed."""

    def __init__(self, spec: EnvSpec, num_envs: int, device: torch.device) -> None:
        rest = [min(max(0.0, low), high) for low, high in zip(spec.action_low, spec.action_high)]
        self.rest, self.shape = torch.tensor(rest, device=device), (num_envs, spec.action_dim)

    def __call__(self, action: Any) -> Tensor:
        action = torch.as_tensor(action, dtype=torch.float32, device=self.rest.device).detach()
        if action.shape[:1] != self.shape[:1] or action.numel() != math.prod(self.shape):
            raise InputError(f"Actions have shape {[*action.shape]}, not {[*self.shape]}.")
        action = action.reshape(self.shape)
        return torch.where(action.isfinite(), action, self.rest)


class Boundary(Env):
    """Copies what it is handed into the protocol's shapes and types, seeds the global generators,
    and lets no number that is not finite through in either direction.

    It cannot see the physics, so the policy's observations stand for its state.
    """

    def __init__(self, env: Env, value_limit: float) -> None:
        self.env, self.limit, self.device = env, value_limit, torch.device(env.device)
        for name in ("spec", "num_envs", "max_episode_steps", "dt", "compile_seconds"):
            setattr(self, name, getattr(env, name))
        self.drops_time_outs = env.drops_time_outs
        self._finite = FiniteActions(env.spec, env.num_envs, self.device)
        self._random, self._answered = GlobalRandom(), True
        # The environments whose last observation was replaced by zeros. Their next step is bad.
        self._zeroed_obs = torch.zeros(env.num_envs, dtype=torch.bool, device=self.device)
        self._record = ExplosionRecord(step_columns(env.spec, True), value_limit, self.device)
        self._flags: set[str] | None = None

    def reset(self, seed: int, stagger: bool = False) -> Tensor:
        return self._zero_if_unusable(self._call(self.env.reset, seed, stagger, seed=seed))

    def step(self, action: Tensor) -> Step:
        raw = self._call(self.env.step, self._finite(action))
        next_obs = self._copy("next_obs", raw.next_obs, self.spec.critic_dim)
        reward = self._copy("reward", raw.reward)
        terminated, truncated, valid, bad = (
            self._copy(name, getattr(raw, name)) != 0 for name in STEP_FLAGS
        )
        broken = self._exploded(next_obs, reward)
        self._note(broken, obs=next_obs, reward=reward)
        bad |= valid & (broken | self._zeroed_obs)
        valid &= ~bad
        terminated &= valid
        truncated &= (~bad if self.drops_time_outs else valid) & ~terminated
        info = {name: zero_where(~valid, self._copy(name, x)) for name, x in raw.info.items()}
        if self._flags is None:
            self._flags = {name for name, x in raw.info.items() if is_boolean(x)}
        next_obs, reward = zero_where(broken, next_obs), zero_where(broken | bad, reward)
        return Step(
            self._zero_if_unusable(raw.obs),
            next_obs,
            reward,
            terminated,
            truncated,
            valid,
            bad,
            info,
        )

    def render(self) -> Any:
        return self._call(self.env.render)

    def check(self) -> None:
        self.env.check()

    def set_run_steps(self, steps: int) -> None:
        self.env.set_run_steps(steps)

    def explosion_cause(self) -> str | None:
        return self.env.explosion_cause() or self._record.cause()

    def flag_terms(self) -> set[str]:
        return self.env.flag_terms() | (self._flags or set())

    def state_dict(self) -> dict[str, Any] | None:
        state = self.env.state_dict()
        ours = {"blind": self._zeroed_obs, "random": self._random.state_dict()}
        return None if state is None else {"env": state, **ours}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.env.load_state_dict(state["env"])
        self._zeroed_obs.copy_(state["blind"])
        self._random.load_state_dict(state["random"])

    def lasting_state(self) -> dict[str, Any]:
        return self.env.lasting_state()

    def load_lasting_state(self, state: dict[str, Any], steps: int) -> None:
        self.env.load_lasting_state(state, steps)

    def close(self) -> None:
        if self._answered:
            return self.env.close()

        def attempt() -> None:
            with contextlib.suppress(Exception):  # the first failure is the one to report
                self.env.close()

        thread = threading.Thread(target=attempt, daemon=True)
        thread.start()
        return thread.join(CLOSE_SECONDS)

    def _call(self, method: Callable[..., Any], *arguments: Any, seed: int | None = None) -> Any:
        self._answered = False
        with self._random.in_use(seed):
            result = method(*arguments)
        self._answered = True
        return result

    def _zero_if_unusable(self, obs: Any) -> Tensor:
        obs = self._copy("obs", obs, self.spec.critic_dim)
        self._zeroed_obs = self._exploded(obs)
        self._note(self._zeroed_obs, obs=obs)
        return zero_where(self._zeroed_obs, obs)

    def _exploded(self, obs: Tensor, *others: Tensor) -> Tensor:
        spec = self.spec
        return exploded(self.limit, spec.policy_obs(obs), spec.privileged_obs(obs), *others)

    def _note(self, mask: Tensor, **values: Tensor) -> None:
        # On a CPU, reading the mask is free and saves work. On a GPU it would stall the stream.
        if self.device.type != "cpu" or mask.any():
            self._record.note(mask, **values)

    def _copy(self, name: str, value: Any, *columns: int) -> Tensor:
        shape, source = (self.num_envs, *columns), type(self.env).__name__
        try:
            tensor = value if isinstance(value, Tensor) else torch.from_numpy(np.array(value))
        except (TypeError, ValueError):
            raise InputError(
                f"{source}: {name} must be numbers, a row for each environment."
            ) from None
        if tensor.shape[:1] != shape[:1] or tensor.numel() != math.prod(shape):
            raise InputError(f"{source}: {name} has shape {[*tensor.shape]}, not {[*shape]}.")
        return tensor.detach().to(self.device, torch.float32, copy=True).reshape(shape)


def is_boolean(value: Any) -> bool:
    if isinstance(value, Tensor):
        return value.dtype == torch.bool
    return np.asarray(value).dtype.kind == "b"


def guarded(backend: Backend, make: Callable[[], Env], seed: int) -> Env:
    """What `make` builds, behind a Boundary unless it keeps those rules itself."""
    with GlobalRandom().in_use(seed):
        env = make()
    if not (isinstance(env, Env) and hasattr(env, "spec") and hasattr(env, "num_envs")):
        raise InputError(f"{type(backend).__name__}.make must give an Env with spec and num_envs.")
    return env if env.guards_itself else Boundary(env, backend.task.value_limit)
