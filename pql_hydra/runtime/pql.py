"""The schedule of Parallel Q-Learning: which role does what in each tick.

A tick has two phases. In *work*, each role writes only its own state. In *exchange*, replay
commits the staged rows and each role copies the snapshots that it needs. So the result does not
depend on the order, or the overlap, of the roles within a phase.
"""

from __future__ import annotations

import copy
import functools
import math
from dataclasses import dataclass
from typing import Any, Callable, Iterable

import torch

from pql_hydra.buffers.ring import Ring, row_width
from pql_hydra.core.agent import Agent
from pql_hydra.core.algorithm import REFRESH_EVERY
from pql_hydra.core.env import Env
from pql_hydra.core.parts import ACTOR, POLICY, VALUE, parts_of
from pql_hydra.runtime.actor import Actor
from pql_hydra.runtime.base import BaseEngine
from pql_hydra.runtime.batches import ReplayBatches
from pql_hydra.runtime.engine import Counters, EngineOptions, derive_seed
from pql_hydra.runtime.learner import Learner
from pql_hydra.runtime.mixed_batches import MixedBatches
from pql_hydra.runtime.mixture import Mixture
from pql_hydra.runtime.reward_scale import RewardScale
from pql_hydra.runtime.schedule import REPLAY, Topology, edges_of
from pql_hydra.runtime.snapshots import Snapshot, copy_into
from pql_hydra.runtime.statistics import Statistics

FINE_TUNING_WARMUPS = 4  # trained critics would overfit the usual few rows


@dataclass
class PQLCounters(Counters):
    actor_policy_updates: int = 0  # how many policy updates the actor's snapshot has seen
    learn_from_tick: int = 0
    random_until_tick: int = 0
    refill_ticks: int = 0  # the length of the latest refill
    refill_until_tick: int = 0


class PQLEngine(BaseEngine):
    """Trains `agent` on `env`. The roles work on copies; `paused` brings `agent` up to date."""

    counters: PQLCounters

    def __init__(self, agent: Agent, env: Env, topology: Topology, options: EngineOptions) -> None:
        self.agent, self.env, self.topology, self.counters = agent, env, topology, PQLCounters()
        self.parts, settings = parts_of(agent.algorithm), agent.algorithm.settings

        acting = copy.deepcopy(agent).to(env.device)
        reward_scale = RewardScale(options.reward_scale).to(env.device)
        obs = env.reset(derive_seed(options.seed, "envs"), stagger=True)
        self.statistics = Statistics(acting.normalizer, reward_scale, options.actor_channel)
        batch_size = options.batch_size or settings.batch_size
        self.mixture = Mixture(
            options.demos, options.goals, topology.replay_capacity, env.num_envs, batch_size
        )
        self.staged = self.mixture.recorder(
            acting, env, topology.actor_steps_per_tick, self.statistics, obs
        )
        actor = Actor(acting, env, obs, self.staged, options, settings.noise_correlation)

        self.rings: dict[str, Ring] = {}  # one replica for each learner device
        self.batches: dict[str, ReplayBatches] = {}
        updates = {VALUE: topology.value_updates_per_tick, POLICY: topology.policy_updates_per_tick}
        devices = {VALUE: topology.value_device, POLICY: topology.policy_device}
        learners = {
            role: self._new_learner(
                role, torch.device(device or env.device), updates[role], options
            )
            for role, device in devices.items()
        }
        edges, concurrent = edges_of(self.parts.values()), topology.name != "serial"
        super().__init__(agent, actor, learners, updates, reward_scale, edges, concurrent, options)

        first_tick = self._ticks_to_collect(settings.warmup_steps)
        self.counters.learn_from_tick = self.counters.random_until_tick = first_tick
        self._lag_sum = self._lag_ticks = 0
        self._share_reward_factor(True)
        self._wire_snapshots()
        self._refresh_actor(syncing=False)
        self.executor.drain()

    @property
    def learning(self) -> bool:
        return self.counters.ticks >= self.counters.learn_from_tick

    @property
    def first_update_step(self) -> int:
        return self.counters.learn_from_tick * self.steps_per_tick

    @property
    def refilling(self) -> bool:
        return self.counters.ticks < self.counters.refill_until_tick

    def adopt_changes(self) -> None:
        if not all(snapshot.is_current() for snapshot in self._to_agent):
            for agent in (self.actor.agent, *(x.agent for x in self.learners.values())):
                agent.load_state_dict(self.agent.state_dict())
            self.executor.drain()

    def collect(self) -> dict[str, float]:
        metrics = super().collect()
        metrics["replay/size"] = len(self.batches[VALUE].ring)
        metrics["value/gamma"] = float(self.staged.windows.gamma)
        if self._lag_ticks:
            metrics["policy/lag"] = self._lag_sum / self._lag_ticks
        self._lag_sum = self._lag_ticks = 0
        return metrics

    def describe(self) -> dict[str, Any]:
        return self.topology.describe(self.env.num_envs, self.edges)

    def state_dict(self, with_replay: bool) -> dict[str, Any]:
        ring, acting = self.batches[VALUE].ring, self.actor.agent.algorithm.state_dict()
        state = {
            **super().state_dict(with_replay),
            "actor": {name: acting[name] for name in self._names(reader=ACTOR)},
            "scales_fixed_alpha": self._scales_fixed_alpha,
            "replay_size": len(ring),
        }
        if with_replay:
            state["replay"] = ring.state_dict()
            state.update(self.mixture.state_dict())
        return state

    def devices(self) -> dict[str, torch.device]:
        replicas = {name: ring.rows.device for name, ring in self.rings.items()}
        return {ACTOR: self.actor.device, **replicas, **super().devices()}

    def capturable(self) -> dict[str, list[torch.Generator]]:
        roles, goals = super().capturable(), self.mixture.goals
        if goals is not None and goals.on_host:
            return {role: x for role, x in roles.items() if role not in self.learners}
        return roles

    def _run_tick(self, budget_used: float, in_turn: bool) -> None:
        count = self.counters
        syncing = (count.ticks + 1) % self.topology.sync_interval == 0
        self.actor.random_actions = count.ticks < count.random_until_tick
        self._follow_budget(budget_used, self.updates_per_tick[VALUE] if self.learning else 0)

        before = count.value_updates
        # The actor goes last, because its simulator may block the host.
        work = {**self._start_updates(), ACTOR: self._act}
        refresh_due = (count.value_updates - 1) // REFRESH_EVERY > (before - 1) // REFRESH_EVERY
        exchange: dict[str, Callable[[], None]] = {
            name: functools.partial(self._commit, ring) for name, ring in self.rings.items()
        }
        for role in self.learners:
            exchange[role] = functools.partial(self._refresh_learner, role, refresh_due)
        exchange[ACTOR] = functools.partial(self._refresh_actor, syncing)
        self.executor.tick(work, exchange, in_turn)

        self._lag_sum += count.policy_updates - count.actor_policy_updates
        self._lag_ticks += 1
        if self.refilling:
            count.refill_steps += self.steps_per_tick
        if syncing:
            count.actor_policy_updates = count.policy_updates

    def _act(self) -> None:
        self.actor.work()
        self.statistics.combine()

    def _commit(self, ring: Ring) -> None:
        ring.add(self.staged.rows.flatten(0, 1), self.staged.valid.flatten())
        self.mixture.commit(self.staged)

    def _refresh_actor(self, syncing: bool) -> None:
        if syncing:
            _refresh_all(self._to_actor)
        self.staged.windows.gamma.fill_(self._gamma())

    def _gamma(self) -> float:
        updates = self.counters.prior_updates + self.counters.value_updates
        return self.agent.algorithm.settings.gamma_after(updates)

    def _share_gamma(self, roles: Iterable[str]) -> None:
        for role in roles:
            if isinstance(batches := self.batches[role], MixedBatches):
                batches.gamma.fill_(self._gamma())

    def _refresh_learner(self, role: str, refresh_due: bool) -> None:
        _refresh_all(self._to_learner[role])
        self._share_gamma([role])
        learner = self.learners[role]
        learner.algorithm.budget_used = self.counters.budget_used
        learner.algorithm.prior_updates = self.counters.prior_updates
        learner.algorithm.schedule(self.counters.value_updates)
        if refresh_due and self.updates_per_tick[role]:
            self.executor.factorise(role, learner.refresh_optimizers)

    def _update_agent(self) -> None:
        _refresh_all(self._to_agent)

    def _load_schedule(self, state: dict[str, Any]) -> None:
        copy_into(self.actor.agent.algorithm.state_dict(), state["actor"])
        self._refresh_actor(syncing=False)
        self._share_gamma(self.learners)
        self._share_reward_factor(state["scales_fixed_alpha"])
        for batches in self.batches.values():
            batches.reward_scale.continue_from(state["reward_scale"])
        if "replay" in state:
            for ring in self.rings.values():
                ring.load_state_dict(state["replay"])
            self.mixture.load_state_dict(state)
        else:
            self._plan_refill(state["replay_size"])

    def _start_fine_tuning(self) -> None:
        warmup = FINE_TUNING_WARMUPS * self.agent.algorithm.settings.warmup_steps
        self.counters.learn_from_tick = self._ticks_to_collect(warmup)
        self.counters.random_until_tick = 0
        self._refresh_actor(syncing=False)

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
        first_window = math.ceil(self.agent.algorithm.settings.n_step / per_tick)
        return max(first_window, math.ceil(transitions / self.steps_per_tick))

    def _new_learner(
        self, role: str, device: torch.device, updates: int, options: EngineOptions
    ) -> Learner:
        replica = f"{REPLAY}@{device}"
        if replica not in self.rings:
            capacity = self.topology.replay_capacity
            self.rings[replica] = Ring(capacity, row_width(self.env.spec), device)
        agent, owned = copy.deepcopy(self.agent).to(device), self._names(role)
        for name, param in agent.algorithm.named_parameters():
            if name not in owned:  # so that the compiled backward pass skips its gradient
                param.requires_grad_(False)
        reward_scale = RewardScale(options.reward_scale).to(device)
        self.batches[role] = self.mixture.batches(self.rings[replica], agent, reward_scale, updates)
        return Learner(role, agent, self.batches[role], options)

    def _share_reward_factor(self, scales_fixed_alpha: bool) -> None:
        """Whether an automatic reward scale applies to a fixed temperature too. A stored run
        keeps the answer that it began with."""
        self._scales_fixed_alpha = scales_fixed_alpha
        for batches in self.batches.values():
            scale = batches.reward_scale
            shared = scales_fixed_alpha and scale.automatic
            batches.agent.algorithm.reward_factor = scale.factor if shared else 1.0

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
                Snapshot(self.reward_scale, self.batches[role].reward_scale),
            ]
            for role, learner in self.learners.items()
        }


def _refresh_all(snapshots: list[Snapshot]) -> None:
    for snapshot in snapshots:
        snapshot.refresh()
