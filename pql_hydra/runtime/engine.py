"""All that the training loop knows about an engine."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Callable, ContextManager, Literal, Mapping, Protocol

import numpy as np

from pql_hydra.core.parts import ACTOR, POLICY, VALUE

if TYPE_CHECKING:
    from pql_hydra.buffers.demonstrations import Demonstrations
    from pql_hydra.buffers.goals import Goals
    from pql_hydra.core.algorithm import Reducer
    from pql_hydra.runtime.statistics import Channel
    from pql_hydra.runtime.transform import BatchTransform

SEED_USES = ("weights", "envs", "evaluation", ACTOR, VALUE, POLICY, "processes")
# When a budget grows, the learning rates climb back over at most this many updates.
REWIND_UPDATES = 2000


def derive_seed(seed: int, use: str, tick: int = 0) -> int:
    """Unrelated seeds for each use, also between runs whose seeds are neighbours."""
    sequence = np.random.SeedSequence([seed, SEED_USES.index(use), tick])
    return int(sequence.generate_state(1)[0]) // 2  # below 2**31


@dataclass(frozen=True)
class EngineOptions:
    """What both engines take. The first five are the config keys of the same names."""

    seed: int = 0
    reward_scale: float | Literal["auto"] = 1.0
    compile: bool = False
    mixed_precision: bool = False
    cuda_graphs: bool = True
    default_actor_stream: bool = False  # as `StreamExecutor` takes it
    transform: BatchTransform | None = None
    demos: Demonstrations | None = None  # these two are for the engine that has replay
    goals: Goals | None = None
    #: By learner, as the two work at once and must not share a collective.
    reducers: Mapping[str, Reducer] = field(default_factory=dict)
    # With other processes:
    actor_channel: Channel | None = None  # for the statistics of observations and rewards
    batch_size: int | None = None  # this one's share of `algo.batch_size`
    other_envs: int = 0  # which count in `env_steps` too


@dataclass
class Counters:
    ticks: int = 0
    env_steps: int = 0
    value_updates: int = 0
    policy_updates: int = 0
    prior_updates: int = 0  # of the runs that this one started from
    refill_steps: int = 0  # the part of `env_steps` that refilled replay, over all resumes
    budget_used: float = 0.0  # as the learning rates see it


class Engine(Protocol):
    """Trains an agent, a tick at a time. The methods from `collect` on need it paused."""

    @property
    def counters(self) -> Counters: ...

    @property
    def steps_per_tick(self) -> int: ...

    @property
    def compiled(self) -> bool: ...

    @property
    def needs_preparing(self) -> bool:
        """Whether the next tick is the first in this process that learns, and `prepare` has not
        run."""

    def prepare(self, announce: Callable[[str], None] = ...) -> None:
        """Compile and load what the ticks that learn will run, if it `needs_preparing`. This
        changes no weight, generator or environment, even if it is interrupted. Without it, the
        next tick takes that long. `announce` is given the name of each stage as it begins."""

    @property
    def first_update_step(self) -> int: ...

    @property
    def refilling(self) -> bool:
        """Whether the next tick only gathers again what replay lost in a resume."""

    def tick(self, budget_used: float = 0.0) -> None: ...

    @property
    def in_simulator(self) -> bool:
        """Whether a tick waits for the simulator, or has failed there. Any thread may ask."""

    def abandon_tick(self) -> bool:
        """After a tick that did not return: whether what was learned is intact, and fit to save."""

    def paused(self) -> ContextManager[None]:
        """Waits for all launched work. Inside, the agent holds the newest state."""

    def collect(self) -> dict[str, float]:
        """Metrics averaged since the last call."""

    def busy_seconds(self) -> dict[str, float]:
        """How long each role has worked since the last call."""

    def state_dict(self, with_replay: bool) -> dict[str, Any]:
        """All that training needs besides the agent's own state."""

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from `state`. The engine must be new, and built on the restored agent."""

    def start_from(self, updates: int, reward_scale: Mapping[str, Any] | None) -> None:
        """The agent has another run's weights. That run made so many updates, and its values are
        in the units of this state of `RewardScale`. The engine must be new."""

    def adopt_changes(self) -> None:
        """Train on from any weights that the caller has given the agent since the last pause."""

    def describe(self) -> dict[str, Any]:
        """The content of topology.json."""

    def close(self) -> None:
        """Release its threads, until the next tick."""
