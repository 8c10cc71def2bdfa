"""The schedule: which role does what in each tick.

A tick has two phases. In *work*, each role writes only its own state. In *exchange*, replay
commits the staged rows and each role copies the snapshots that it needs. So the result does not
depend on the order, or the overlap, of the roles within a phase.
"""

from __future__ import annotations

import contextlib
import functools
from dataclasses import asdict, dataclass
from typing import Any, Callable, Iterator, Literal

import numpy as np
import torch

from pql_hydra.buffers.ring import Ring
from pql_hydra.buffers.rows import row_width
from pql_hydra.core.agent import Agent
from pql_hydra.core.algorithm import REFRESH_EVERY
from pql_hydra.core.env import Env, capturable_with
from pql_hydra.runtime.actor import Actor
from pql_hydra.runtime.compiler import can_compile
from pql_hydra.runtime.executors import SerialExecutor, ThreadExecutor
from pql_hydra.runtime.learner import Learner
from pql_hydra.runtime.precision import tf32
from pql_hydra.runtime.schedule import ACTOR, POLICY, REPLAY, VALUE, Topology
from pql_hydra.runtime.snapshots import Snapshot, under
from pql_hydra.runtime.streams import StreamExecutor

SEED_USES = ("weights", "worlds", "evaluation", ACTOR, VALUE, POLICY)
# When a budget grows, the learning rates climb back over at most this many value updates.
REWIND_UPDATES = 2000


def derive_seed(seed: int, use: str, tick: int = 0) -> int:
    """Unrelated seeds for each use, also between runs whose seeds are neighbours."""
    return int(np.random.SeedSequence([seed, SEED_USES.index(use), tick]).generate_state(1)[0] >> 1)


@dataclass
class Counters:
    ticks: int = 0
    env_steps: int = 0
    value_updates: int = 0
    policy_updates: int = 0
    actor_policy_updates: int = 0  # how many of them the actor's snapshot has seen
    learn_from_tick: int = 0
    random_until_tick: int = 0
    budget_used: float = 0.0  # as the learning rates see it


class Engine:
    """Trains `agent` on `env`. The roles work on copies; `paused` brings `agent` up to date."""

    def __init__(
        self,
        agent: Agent,
        env: Env,
        topology: Topology,
        *,
        seed: int = 0,
        reward_scale: float | Literal["auto"] = 1.0,
        compile: bool = False,
        mixed_precision: bool = False,
        cuda_graphs: bool = True,
        default_actor_stream: bool = False,
    ) -> None:
        self.agent, self.topology, self.seed = agent, topology, seed
        self._tf32 = mixed_precision and env.device.type == "cuda"
        self._compile = compile = compile and can_compile(env.device.type)
        self.steps_per_tick = env.num_envs * topology.actor_steps_per_tick
        first_tick = self._ticks_to_collect(agent.algorithm.settings.warmup_steps)
        self.counters = Counters(learn_from_tick=first_tick, random_until_tick=first_tick)
        self.actor = Actor(
            agent, env, topology.actor_steps_per_tick, reward_scale, derive_seed(seed, "worlds")
        )
        self.rings: dict[str, Ring] = {}  # one replica for each learner device
        self.learners: dict[str, Learner] = {}
        for role, half in ((VALUE, "value"), (POLICY, "policy")):
            device = torch.device(getattr(topology, f"{half}_device") or env.device)
            name = f"{REPLAY}@{device}"
            if name not in self.rings:
                self.rings[name] = Ring(topology.replay_capacity, row_width(env.spec), device)
            updates = getattr(topology, f"{half}_updates_per_tick")
            self.learners[role] = Learner(
                half, agent, self.rings[name], updates, compile, mixed_precision
            )
        self._seed_generators()
        self._wire_snapshots()
        self.executor = self._make_executor(cuda_graphs, default_actor_stream)
        self._learning_ticks = 0  # in this process
        self._lag_sum = self._lag_ticks = 0
        self.executor.drain()

    @property
    def compiles_next_tick(self) -> bool:
        return self._learning_ticks == 0 and self.counters.ticks >= self.counters.learn_from_tick

    def tick(self, budget_used: float = 0.0) -> None:
        count = self.counters
        learning = count.ticks >= count.learn_from_tick
        syncing = (count.ticks + 1) % self.topology.sync_interval == 0
        self.actor.random_actions = count.ticks < count.random_until_tick
        if self._compile and self.compiles_next_tick:
            self.actor.compile()
            self._compile = False  # once, even if this tick is interrupted
        rewind = self.topology.value_updates_per_tick * learning / REWIND_UPDATES
        count.budget_used = max(budget_used, count.budget_used - rewind)

        # The actor goes last, because its simulator may block the host.
        work: dict[str, Callable[[], None]] = {
            role: learner.work
            for role, learner in self.learners.items()
            if learning and learner.updates
        }
        work[ACTOR] = self.actor.work
        before = count.value_updates
        if learning:
            count.value_updates += self.topology.value_updates_per_tick
            count.policy_updates += self.topology.policy_updates_per_tick
        exchange: dict[str, Callable[[], None]] = {
            name: functools.partial(self._commit, ring) for name, ring in self.rings.items()
        }
        upkeep = (count.value_updates - 1) // REFRESH_EVERY > (before - 1) // REFRESH_EVERY
        for role in self.learners:
            exchange[role] = functools.partial(self._refresh, role, upkeep)
        if syncing:
            exchange[ACTOR] = self._to_actor.refresh
        with tf32() if self._tf32 else contextlib.nullcontext():
            self.executor.tick(work, exchange, in_turn=self.compiles_next_tick)

        self._learning_ticks += learning
        self._lag_sum += count.policy_updates - count.actor_policy_updates
        self._lag_ticks += 1
        count.ticks += 1
        count.env_steps += self.steps_per_tick
        if syncing:
            count.actor_policy_updates = count.policy_updates

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """No role runs inside, and `agent` holds the newest state. The methods below need it."""
        self.executor.drain()
        for snapshot in self._to_agent:
            snapshot.refresh()
        try:
            yield
        finally:
            self.executor.drain()

    def adopt_changes(self) -> None:
        """If the caller has set `agent`'s weights since the last pause, give them to the roles."""
        if not all(snapshot.is_current() for snapshot in self._to_agent):
            for copy in (self.actor.agent, *(role.agent for role in self.learners.values())):
                copy.load_state_dict(self.agent.state_dict())
            self.executor.drain()

    def collect(self) -> dict[str, float]:
        """Metrics averaged since the last call."""
        self.actor.env.check()
        metrics = self.actor.episodes.collect()
        for learner in self.learners.values():
            metrics.update(learner.collect())
        metrics["replay/size"] = len(self.learners[VALUE].ring)
        metrics["value/lr"] = float(self.agent.algorithm.critic_optimizer.lr)
        if self.actor.fixed_reward_scale is None:
            metrics["value/reward_scale"] = float(self.actor.reward_scale.factor)
        if self._lag_ticks:
            metrics["policy/lag"] = self._lag_sum / self._lag_ticks
        self._lag_sum = self._lag_ticks = 0
        return metrics

    def state_dict(self, with_replay: bool) -> dict[str, Any]:
        """All that training needs besides the agent's own state."""
        ring = self.learners[VALUE].ring
        state = {
            "counters": asdict(self.counters),
            "device_type": self.actor.device.type,
            "generators": {role: rng.get_state() for role, rng in self._generators().items()},
            "actor_policy": self.actor.agent.algorithm.model.policy.state_dict(),
            "bad_worlds": self.actor.episodes.bad_worlds,
            "reward_scale": self.actor.reward_scale.state_dict(),
            "replay_size": len(ring),
        }
        if with_replay:
            state.update(replay=ring.state_dict(), worlds=self.actor.worlds_state())
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from `state`. The engine must be new, and built on the restored agent."""
        self.counters = count = Counters(**state["counters"])
        self.actor.agent.algorithm.model.policy.load_state_dict(state["actor_policy"])
        self.actor.episodes.bad_worlds.copy_(state["bad_worlds"])
        if "reward_scale" in state:
            self.actor.reward_scale.load_state_dict(state["reward_scale"])
            for learner in self.learners.values():
                learner.reward_scale.load_state_dict(state["reward_scale"])
        # Generator and simulator states mean nothing to another kind of device.
        same_device = state["device_type"] == self.actor.device.type
        self._seed_generators()
        if same_device:
            for role, generator in self._generators().items():
                generator.set_state(state["generators"][role])
        if same_device and state.get("worlds"):
            self.actor.load_worlds_state(state["worlds"])
        else:
            seed = derive_seed(self.seed, "worlds", count.ticks)
            self.actor.obs.copy_(self.actor.env.reset(seed, stagger=True))
        if "replay" in state:
            for ring in self.rings.values():
                ring.load_state_dict(state["replay"])
        else:
            # Updates on a nearly empty ring would overfit it and undo the policy.
            rows = max(self.agent.algorithm.settings.warmup_steps, state["replay_size"] // 2)
            count.learn_from_tick = count.ticks + self._ticks_to_collect(rows)
        self.executor.drain()

    def _ticks_to_collect(self, transitions: int) -> int:
        """The first n - 1 steps complete no window, and learning needs at least one row."""
        per_tick = self.topology.actor_steps_per_tick
        first_window = -(-self.agent.algorithm.settings.n_step // per_tick)
        return max(first_window, -(-transitions // self.steps_per_tick))

    def _generators(self) -> dict[str, Any]:
        learners = {role: learner.generator for role, learner in self.learners.items()}
        return {ACTOR: self.actor.generator, **learners}

    def _seed_generators(self) -> None:
        for role, generator in self._generators().items():
            generator.manual_seed(derive_seed(self.seed, role, self.counters.ticks))

    def _wire_snapshots(self) -> None:
        actor, value, policy = self.actor.agent, *(role.agent for role in self.learners.values())
        is_value = under(*self.agent.algorithm.value_state)

        def is_policy(name: str) -> bool:
            return not is_value(name)

        def for_value(name: str) -> bool:
            return is_policy(name) and "optimizer." not in name and "average_policy." not in name

        self._to_learner = {
            VALUE: [Snapshot(policy.algorithm, value.algorithm, for_value)],
            POLICY: [Snapshot(value.algorithm, policy.algorithm, under("model.critic"))],
        }
        for role, learner in self.learners.items():
            self._to_learner[role].append(Snapshot(actor.normalizer, learner.agent.normalizer))
            self._to_learner[role].append(Snapshot(self.actor.reward_scale, learner.reward_scale))
        self._to_actor = Snapshot(policy.algorithm, actor.algorithm, under("model.policy"))
        self._to_agent = [
            Snapshot(value.algorithm, self.agent.algorithm, is_value),
            Snapshot(policy.algorithm, self.agent.algorithm, is_policy),
            Snapshot(actor.normalizer, self.agent.normalizer),
        ]

    def _make_executor(self, cuda_graphs: bool, default_actor_stream: bool) -> SerialExecutor:
        concurrent = self.topology.name != "serial"
        if self.actor.device.type != "cuda":
            return ThreadExecutor() if concurrent else SerialExecutor()
        graphs = self.capturable() if cuda_graphs else {}
        return StreamExecutor(self.devices(), graphs, concurrent, torch.cuda, default_actor_stream)

    def capturable(self) -> dict[str, list[torch.Generator]]:
        """The roles whose work may be captured, and the generators that each draws from."""
        roles = {role: [learner.generator] for role, learner in self.learners.items()}
        if worlds := capturable_with(self.actor.env):
            roles[ACTOR] = [self.actor.generator, *worlds]
        return roles

    def devices(self) -> dict[str, torch.device]:
        return {
            ACTOR: self.actor.device,
            **{name: ring.rows.device for name, ring in self.rings.items()},
            **{role: learner.device for role, learner in self.learners.items()},
        }

    def _commit(self, ring: Ring) -> None:
        ring.add(self.actor.staged.flatten(0, 1), self.actor.staged_valid.flatten())

    def _refresh(self, role: str, upkeep: bool) -> None:
        for snapshot in self._to_learner[role]:
            snapshot.refresh()
        learner = self.learners[role]
        learner.algorithm.budget_used = self.counters.budget_used
        learner.algorithm.schedule(self.counters.value_updates)
        if upkeep and learner.updates:
            learner.optimizer.refresh()
