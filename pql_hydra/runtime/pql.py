"""The engine of Parallel Q-Learning: which role does what in each tick.

A tick has two phases. In *work*, each role writes only its own state. In *exchange*, replay
commits the staged rows and each role copies the snapshots that it needs. So the result does not
depend on the order, or the overlap, of the roles within a phase.
"""

from __future__ import annotations

import contextlib
import functools
from dataclasses import asdict, dataclass
from typing import Any, Callable, Iterator, Literal, Mapping

import torch

from pql_hydra.buffers.ring import Ring, row_width
from pql_hydra.core.agent import Agent
from pql_hydra.core.algorithm import REFRESH_EVERY
from pql_hydra.core.env import Env
from pql_hydra.core.parts import ACTOR, POLICY, VALUE, parts_of
from pql_hydra.runtime.actor import Actor
from pql_hydra.runtime.compiler import can_compile
from pql_hydra.runtime.engine import REWIND_UPDATES, Counters, derive_seed
from pql_hydra.runtime.learner import Learner
from pql_hydra.runtime.precision import network_precision
from pql_hydra.runtime.schedule import REPLAY, Topology, edges_of
from pql_hydra.runtime.snapshots import Snapshot, copy_into
from pql_hydra.runtime.streams import executor_for

FINE_TUNING_WARMUPS = 4  # trained critics would overfit the usual few rows


@dataclass
class PQLCounters(Counters):
    ticks: int = 0
    actor_policy_updates: int = 0  # how many of them the actor's snapshot has seen
    learn_from_tick: int = 0
    random_until_tick: int = 0
    refill_ticks: int = 0  # the length of the latest refill
    refill_until_tick: int = 0


class PQLEngine:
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
        self.parts = parts_of(agent.algorithm)
        self.edges = edges_of(self.parts.values())
        self._precision = network_precision(mixed_precision, env.device)
        self._compile = compile = compile and can_compile(env.device.type)
        self.steps_per_tick = env.num_envs * topology.actor_steps_per_tick
        first_tick = self._ticks_to_collect(agent.algorithm.settings.warmup_steps)
        self.counters = PQLCounters(learn_from_tick=first_tick, random_until_tick=first_tick)
        steps, env_seed = topology.actor_steps_per_tick, derive_seed(seed, "worlds")
        self.actor = Actor(agent, env, steps, reward_scale, env_seed, self._precision)
        self.rings: dict[str, Ring] = {}  # one replica for each learner device
        self.learners: dict[str, Learner] = {}
        for role, half in ((VALUE, "value"), (POLICY, "policy")):
            device = torch.device(getattr(topology, f"{half}_device") or env.device)
            name = f"{REPLAY}@{device}"
            if name not in self.rings:
                self.rings[name] = Ring(topology.replay_capacity, row_width(env.spec), device)
            updates = getattr(topology, f"{half}_updates_per_tick")
            self.learners[role] = Learner(
                half, self._names(role), agent, self.rings[name], updates, compile, mixed_precision
            )
        self._seed_generators()
        self._wire_snapshots()
        self._refresh_actor(syncing=False)
        graphs, concurrent = self.capturable() if cuda_graphs else {}, topology.name != "serial"
        self.executor = executor_for(
            self.devices(), self.edges, graphs, concurrent, default_actor_stream
        )
        self._learning_ticks = 0  # in this process
        self._lag_sum = self._lag_ticks = 0
        self._scales_fixed_alpha = True  # with the rewards. A run begun before format 3 does not
        self.executor.drain()

    @property
    def compiles_next_tick(self) -> bool:
        return self._learning_ticks == 0 and self.counters.ticks >= self.counters.learn_from_tick

    @property
    def compiled(self) -> bool:
        return any(learner.compiled for learner in self.learners.values())

    @property
    def first_update_step(self) -> int:
        return self.counters.learn_from_tick * self.steps_per_tick

    @property
    def refilling(self) -> bool:
        return self.counters.ticks < self.counters.refill_until_tick

    @property
    def in_simulator(self) -> bool:
        return self.actor.working

    def abandon_tick(self) -> bool:
        self.executor.close()  # which waits for the learners. They started before the actor
        return self.actor.working and not any(x.working for x in self.learners.values())

    def tick(self, budget_used: float = 0.0) -> None:
        count = self.counters
        learning = count.ticks >= count.learn_from_tick
        syncing = (count.ticks + 1) % self.topology.sync_interval == 0
        self.actor.random_actions = count.ticks < count.random_until_tick
        if self._compile and self.compiles_next_tick:
            self.actor.compile()
            self._compile = False  # once, even if this tick is interrupted
        rewind = self.topology.value_updates_per_tick / REWIND_UPDATES if learning else 0.0
        count.budget_used = max(budget_used, count.budget_used - rewind)

        # The actor goes last, because its simulator may block the host.
        work: dict[str, Callable[[], None]] = {
            role: self._precision(learner.work)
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
        exchange[ACTOR] = functools.partial(self._refresh_actor, syncing)
        self.executor.tick(work, exchange, in_turn=self.compiles_next_tick)

        self._learning_ticks += learning
        self._lag_sum += count.policy_updates - count.actor_policy_updates
        self._lag_ticks += 1
        if self.refilling:
            count.refill_steps += self.steps_per_tick
        count.ticks += 1
        count.env_steps += self.steps_per_tick
        if syncing:
            count.actor_policy_updates = count.policy_updates

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self.executor.drain()
        _refresh_all(self._to_agent)
        try:
            yield
        finally:
            self.executor.drain()

    def adopt_changes(self) -> None:
        if not all(snapshot.is_current() for snapshot in self._to_agent):
            for copy in (self.actor.agent, *(role.agent for role in self.learners.values())):
                copy.load_state_dict(self.agent.state_dict())
            self.executor.drain()

    def collect(self) -> dict[str, float]:
        if not self.actor.working:
            self.actor.env.check()
        metrics = self.actor.episodes.collect()
        for learner in self.learners.values():
            metrics.update(learner.collect())
        metrics["replay/size"] = len(self.learners[VALUE].ring)
        metrics.update(self.agent.algorithm.scheduled())
        metrics["value/gamma"] = float(self.actor.windows.gamma)
        if self.actor.fixed_reward_scale is None:
            metrics["value/reward_scale"] = float(self.actor.reward_scale.factor)
        if self._lag_ticks:
            metrics["policy/lag"] = self._lag_sum / self._lag_ticks
        self._lag_sum = self._lag_ticks = 0
        return metrics

    def busy_seconds(self) -> dict[str, float]:
        return self.executor.busy_seconds()

    def describe(self) -> dict[str, Any]:
        return self.topology.describe(self.actor.env.num_envs, self.edges)

    def close(self) -> None:
        self.executor.close()

    def state_dict(self, with_replay: bool) -> dict[str, Any]:
        ring, acting = self.learners[VALUE].ring, self.actor.agent.algorithm.state_dict()
        state = {
            "counters": asdict(self.counters),
            "device_type": self.actor.device.type,
            "generators": {role: rng.get_state() for role, rng in self._generators().items()},
            "actor": {name: acting[name] for name in self._names(reader=ACTOR)},
            "bad_worlds": self.actor.episodes.bad_worlds,
            "reward_scale": self.actor.reward_scale.state_dict(),
            "scales_fixed_alpha": self._scales_fixed_alpha,
            "replay_size": len(ring),
            "lasting": self.actor.env.lasting_state(),
        }
        if with_replay:
            state.update(replay=ring.state_dict(), worlds=self.actor.worlds_state())
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.counters = count = PQLCounters(**state["counters"])
        copy_into(self.actor.agent.algorithm.state_dict(), state["actor"])
        self._refresh_actor(syncing=False)
        self.actor.episodes.bad_worlds.copy_(state["bad_worlds"])
        self._scales_fixed_alpha = state["scales_fixed_alpha"]
        if not self._scales_fixed_alpha:
            for learner in self.learners.values():
                learner.algorithm.reward_factor = 1.0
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
        self.actor.env.load_lasting_state(state.get("lasting", {}), count.env_steps)
        if same_device and state.get("worlds") and self.actor.env.state_dict() is not None:
            self.actor.load_worlds_state(state["worlds"])
        else:
            seed = derive_seed(self.seed, "worlds", count.ticks)
            self.actor.obs.copy_(self.actor.env.reset(seed, stagger=True))
        if "replay" in state:
            for ring in self.rings.values():
                ring.load_state_dict(state["replay"])
        else:
            self._plan_refill(state["replay_size"])
        self.executor.drain()

    def start_from(self, updates: int, reward_scale: Mapping[str, Any] | None) -> None:
        count, warmup = self.counters, self.agent.algorithm.settings.warmup_steps
        count.prior_updates, count.random_until_tick = updates, 0
        count.learn_from_tick = self._ticks_to_collect(FINE_TUNING_WARMUPS * warmup)
        if reward_scale and self.actor.fixed_reward_scale is None:
            self.actor.reward_scale.load_state_dict(reward_scale)
        self._refresh_actor(syncing=False)
        self.executor.drain()

    def _plan_refill(self, lost_rows: int) -> None:
        """Updates on a nearly empty ring would overfit it and undo the policy."""
        count = self.counters
        warm_up_left = count.learn_from_tick - max(count.ticks, count.refill_until_tick)
        if warm_up_left >= 0 and count.value_updates == count.policy_updates == 0:
            # Stopped in the first warm-up: only the part that it had done is done again.
            count.refill_ticks = count.ticks - count.refill_steps // self.steps_per_tick
        else:
            rows = max(self.agent.algorithm.settings.warmup_steps, lost_rows // 2)
            # Never less than the last refill, or each early stop would halve replay again.
            count.refill_ticks = max(count.refill_ticks, self._ticks_to_collect(rows))
            warm_up_left = 0
        count.refill_until_tick = count.ticks + count.refill_ticks
        count.learn_from_tick = count.refill_until_tick + warm_up_left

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

    def _names(self, owner: str | None = None, reader: str | None = None) -> list[str]:
        """The entries of the algorithm's state that have this owner, and this reader."""
        parts = self.parts.items()
        return [k for k, x in parts if owner in (None, x.owner) and reader in (None, *x.readers)]

    def _wire_snapshots(self) -> None:
        def copies(target: Agent, reader: str | None) -> list[Snapshot]:
            return [
                Snapshot(learner.algorithm, target.algorithm, self._names(owner, reader))
                for owner, learner in self.learners.items()
            ]

        normalizer = self.actor.agent.normalizer
        self._to_actor = copies(self.actor.agent, ACTOR)
        self._to_agent = [*copies(self.agent, None), Snapshot(normalizer, self.agent.normalizer)]
        self._to_learner = {
            role: [
                *copies(learner.agent, role),
                Snapshot(normalizer, learner.agent.normalizer),
                Snapshot(self.actor.reward_scale, learner.reward_scale),
            ]
            for role, learner in self.learners.items()
        }

    def capturable(self) -> dict[str, list[torch.Generator]]:
        """The roles whose work may be captured, and the generators that each draws from."""
        roles = {role: [learner.generator] for role, learner in self.learners.items()}
        if worlds := self.actor.env.capturable_with:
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

    def _refresh_actor(self, syncing: bool) -> None:
        _refresh_all(self._to_actor if syncing else [])
        updates = self.counters.prior_updates + self.counters.value_updates
        self.actor.windows.gamma.fill_(self.agent.algorithm.settings.gamma_after(updates))

    def _refresh(self, role: str, upkeep: bool) -> None:
        _refresh_all(self._to_learner[role])
        learner = self.learners[role]
        learner.algorithm.budget_used = self.counters.budget_used
        learner.algorithm.prior_updates = self.counters.prior_updates
        learner.algorithm.schedule(self.counters.value_updates)
        if upkeep and learner.updates:
            self.executor.factorise(role, learner.refresh_optimizers)


def _refresh_all(snapshots: list[Snapshot]) -> None:
    for snapshot in snapshots:
        snapshot.refresh()
