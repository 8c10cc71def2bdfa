"""The environment protocol: all that the runtime knows about a simulator."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple, Protocol

import torch
from torch import Tensor

from pql_hydra.core.spec import EnvSpec


class Step(NamedTuple):
    """One step of N worlds. The tensors are the caller's to keep, and all are finite."""

    obs: Tensor  # [N, critic_dim] what the policy acts on next: step 0 after a reset
    next_obs: Tensor  # [N, critic_dim] where the action led: step T at an episode's end
    reward: Tensor  # [N] unscaled
    terminated: Tensor  # [N] bool: nothing follows, so do not bootstrap
    truncated: Tensor  # [N] bool: a time-out, so bootstrap from next_obs
    valid: Tensor  # [N] bool: False for a reset step or a bad world, which are no transitions
    bad: Tensor  # [N] bool: the world exploded, and its episode is abandoned
    info: dict[str, Tensor]  # [N] each: reward terms or success flags, for the logs

    def map(self, function: Callable[[Any], Any]) -> Step:
        """This step with `function` applied to every tensor."""
        values: list[Any] = [function(value) for value in self[:-1]]
        values.append({name: function(value) for name, value in self.info.items()})
        return Step(*values)


class Env(Protocol):
    """N worlds that reset themselves. `terminated` and `truncated` are set on valid steps only."""

    spec: EnvSpec
    num_envs: int
    device: torch.device
    #: The time limit, if there is one that `reset(stagger=True)` spreads the worlds over.
    max_episode_steps: int | None

    def reset(self, seed: int, stagger: bool = False) -> Tensor:
        """Start every world anew. With `stagger`, first episodes may time out early, so that
        replay holds every phase of an episode at once."""

    def step(self, action: Tensor) -> Step:
        """Apply `action`, [N, action_dim] in the task's own units."""

    def check(self) -> None:
        """Raise TrainingError for a fault that `step` could not look for without waiting."""

    def state_dict(self) -> dict[str, Any] | None:
        """Everything needed to go on exactly, or None if the simulator cannot tell."""

    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    def close(self) -> None: ...


class OpaqueEnv:
    """A base for adapters whose simulator cannot save its state."""

    def check(self) -> None:
        pass

    def state_dict(self) -> None:
        return None

    def load_state_dict(self, state: dict[str, Any]) -> None:
        raise ValueError(f"{type(self).__name__} has no state to load.")

    def close(self) -> None:
        pass


def capturable_with(env: Env) -> list[torch.Generator]:
    """The generators that `env.step` draws from, if it may be captured. Otherwise none."""
    return getattr(env, "capturable_with", [])


def implausible(limit: float, *values: Tensor) -> Tensor:
    """[N] bool: the worlds in which any of `values`, each [N, ...], is NaN or beyond ±limit."""
    peaks = [value.reshape(len(value), -1).abs().amax(1) for value in values if value.numel()]
    return ~(torch.stack(peaks).amax(0) <= limit)


def zero_where(mask: Tensor, value: Tensor) -> Tensor:
    """`value` with the rows in `mask` zeroed. Multiplying by a mask would keep NaN."""
    return value.masked_fill(mask.reshape(-1, *[1] * (value.dim() - 1)), 0)
