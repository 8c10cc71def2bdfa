"""The engine of PPO and distillation. A tick is one rollout, and then all its updates.

The roles take turns on one agent: first the actor, and then both learners at once.
"""

from __future__ import annotations

import contextlib
from dataclasses import asdict, dataclass
from typing import Any, Iterator, Literal, Mapping, cast

import torch
from torch import Tensor

from pql_hydra.core.agent import Agent
from pql_hydra.core.algorithm import Loss
from pql_hydra.core.env import Env
from pql_hydra.core.parts import ACTOR, POLICY, VALUE
from pql_hydra.optimizers.adam import Adam
from pql_hydra.runtime.capture import restore_if_capture_fails
from pql_hydra.runtime.collector import Collector
from pql_hydra.runtime.compiler import can_compile
from pql_hydra.runtime.engine import REWIND_UPDATES, Counters, derive_seed
from pql_hydra.runtime.precision import network_precision
from pql_hydra.runtime.reward_scale import RewardScale
from pql_hydra.runtime.schedule import Edge
from pql_hydra.runtime.streams import executor_for
from pql_hydra.runtime.updates import Updates


@dataclass
class RolloutCounters(Counters):
    ticks: int = 0


class Epochs(Updates):
    """One half of the algorithm, on shuffled minibatches of `rows`."""

    def __init__(
        self, half: str, algorithm: Any, rows: Tensor, widths: list[int], *speed: bool
    ) -> None:
        super().__init__(getattr(algorithm, f"{half}_step"), rows.device, *speed)
        self.rows, self.widths, self.settings = rows, widths, algorithm.settings
        self.generator = torch.Generator(rows.device)
        self._half_loss = getattr(algorithm, f"{half}_loss")
        self._batch = rows.new_empty(len(rows) // self.settings.minibatches, rows.shape[1])

    @torch.enable_grad()
    def work(self) -> None:
        restore_if_capture_fails(self)
        self.working = True
        for epoch in range(self.settings.epochs):
            draws = torch.rand(len(self.rows), generator=self.generator, device=self.device)
            shuffled = draws.argsort(stable=True).split(len(self._batch))
            for index, chosen in enumerate(shuffled[: self.settings.minibatches]):
                torch.index_select(self.rows, 0, chosen, out=self._batch)
                self.update(again=epoch + index > 0)
        self.working = False

    def loss(self) -> Loss:
        return self._half_loss(*self._batch.split(self.widths, 1))


class OnPolicyEngine:
    """The first rollout only measures the observations, for the normaliser."""

    refilling = False  # there is no replay

    def __init__(
        self,
        agent: Agent,
        env: Env,
        topology: str,
        *,
        seed: int = 0,
        reward_scale: float | Literal["auto"] = 1.0,
        compile: bool = False,
        mixed_precision: bool = False,
        cuda_graphs: bool = True,
        default_actor_stream: bool = False,
    ) -> None:
        self.agent, self.env, self.topology, self.seed = agent, env, topology, seed
        self.algorithm: Any = agent.algorithm
        cfg, self.counters = self.algorithm.settings, RolloutCounters()
        self.first_update_step = self.steps_per_tick = env.num_envs * cfg.horizon
        self.updates_per_tick = cfg.epochs * cfg.minibatches
        self._precision = precision = network_precision(mixed_precision, env.device)
        self.actor = Collector(agent, env, cfg.horizon, derive_seed(seed, "worlds"), precision)
        self.reward_scale, self._scales_itself = (
            RewardScale().to(env.device),
            reward_scale == "auto",
        )
        if reward_scale != "auto":
            self.reward_scale.factor.fill_(reward_scale)
        widths = [column.shape[2] for column in self._samples()]
        self.rows = self.actor.obs.new_zeros(self.steps_per_tick, sum(widths))
        speed = compile and can_compile(env.device.type), mixed_precision
        self.learners = {
            f"{half}_learner": Epochs(half, self.algorithm, self.rows, widths, *speed)
            for half in cast(Any, self.algorithm).halves
        }
        self._compile, self._learning_ticks = speed[0], 0
        self.edges = [
            Edge(role, ACTOR, role.replace("learner", "weights")) for role in self.learners
        ]
        self._seed_generators()
        graphs, concurrent = self.capturable() if cuda_graphs else {}, topology != "serial"
        self.executor = executor_for(
            self.devices(), self.edges, graphs, concurrent, default_actor_stream
        )
        self.executor.drain()

    @property
    def compiled(self) -> bool:
        return any(learner.compiled for learner in self.learners.values())

    @property
    def compiles_next_tick(self) -> bool:
        return self._learning_ticks == 0 and self.counters.ticks > 0

    @property
    def in_simulator(self) -> bool:
        return self.actor.working

    def abandon_tick(self) -> bool:
        self.executor.close()
        return self.actor.working

    def tick(self, budget_used: float = 0.0) -> None:
        count, first = self.counters, self.compiles_next_tick
        if first and self._compile:
            self.actor.compile()
            self._compile = False
        rewind = self.updates_per_tick / REWIND_UPDATES
        count.budget_used = max(budget_used, count.budget_used - rewind)
        self.algorithm.budget_used = count.budget_used
        self.executor.tick(
            {ACTOR: self.actor.work}, {ACTOR: self._precision(self._hand_over)}, first
        )
        learners = self.learners if count.ticks else {}
        work = {role: self._precision(learner.work) for role, learner in learners.items()}
        if POLICY in work:
            count.policy_updates += self.updates_per_tick
        if VALUE in work:
            count.value_updates += self.updates_per_tick
        self.executor.tick(work, {ACTOR: self._upkeep}, first)
        self._learning_ticks += bool(work)
        count.ticks += 1
        count.env_steps += self.steps_per_tick

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self.executor.drain()
        try:
            yield
        finally:
            self.executor.drain()

    def collect(self) -> dict[str, float]:
        if not self.actor.working:
            self.env.check()
        metrics = {**self.actor.episodes.collect(), **self.algorithm.scheduled()}
        for learner in self.learners.values():
            metrics.update(learner.collect())
        if self._scales_itself and "value" in self.algorithm.halves:
            metrics["value/reward_scale"] = float(self.reward_scale.factor)
        return metrics

    def busy_seconds(self) -> dict[str, float]:
        return self.executor.busy_seconds()

    def state_dict(self, with_replay: bool) -> dict[str, Any]:
        return {
            "counters": asdict(self.counters),
            "device_type": self.env.device.type,
            "generators": {role: rng.get_state() for role, rng in self._generators().items()},
            "bad_worlds": self.actor.episodes.bad_worlds,
            "reward_scale": self.reward_scale.state_dict(),
            "lasting": self.env.lasting_state(),
            "worlds": self.actor.worlds_state() if with_replay else None,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.counters = count = RolloutCounters(**state["counters"])
        self.algorithm.prior_updates = count.prior_updates
        if "budget_used" not in state["counters"]:  # format 2 did not save it
            count.budget_used = self.algorithm.budget_behind_rates(count.policy_updates)
        self.actor.episodes.bad_worlds.copy_(state["bad_worlds"])
        self.reward_scale.load_state_dict(state["reward_scale"])
        same_device = state["device_type"] == self.env.device.type
        self._seed_generators()
        for role, generator in self._generators().items() if same_device else ():
            generator.set_state(state["generators"][role])
        self.env.load_lasting_state(state["lasting"], count.env_steps)
        if same_device and state["worlds"]:
            self.actor.load_worlds_state(state["worlds"])
        else:
            seed = derive_seed(self.seed, "worlds", count.ticks)
            self.actor.obs.copy_(self.env.reset(seed, stagger=True))
        self.executor.drain()

    def start_from(self, updates: int, reward_scale: Mapping[str, Tensor] | None) -> None:
        self.counters.prior_updates = self.algorithm.prior_updates = updates
        self.algorithm.start_gently()
        if reward_scale and self._scales_itself:
            self.reward_scale.load_state_dict(reward_scale)
        self.executor.drain()

    def adopt_changes(self) -> None:
        self.executor.drain()

    def describe(self) -> dict[str, Any]:
        steps = {"num_envs": self.env.num_envs, "steps_per_tick": self.algorithm.settings.horizon}
        updates = {"updates_per_tick": self.updates_per_tick, "enabled": True}
        edges = [*(Edge(ACTOR, role, "rollout") for role in self.learners), *self.edges]
        return {
            "name": self.topology,
            "roles": [{"name": ACTOR, **steps}, *({"name": x, **updates} for x in self.learners)],
            "edges": [{"from": e.source, "to": e.target, "kind": e.kind} for e in edges],
            "invariants": {
                "transitions_per_tick": self.steps_per_tick,
                "max_policy_lag_updates": 0,
            },
        }

    def close(self) -> None:
        self.executor.close()

    def devices(self) -> dict[str, torch.device]:
        return dict.fromkeys([ACTOR, *self.learners], self.env.device)

    def capturable(self) -> dict[str, list[torch.Generator]]:
        """The roles whose work may be captured, and the generators that each draws from."""
        graphs = {role: [generator] for role, generator in self._generators().items()}
        graphs[ACTOR] += self.env.capturable_with
        return {k: x for k, x in graphs.items() if k != ACTOR or self.env.capturable_with}

    def _generators(self) -> dict[str, torch.Generator]:
        return {ACTOR: self.actor.generator, **{k: x.generator for k, x in self.learners.items()}}

    def _seed_generators(self) -> None:
        for role, generator in self._generators().items():
            generator.manual_seed(derive_seed(self.seed, role, self.counters.ticks))

    @torch.no_grad()
    def _samples(self) -> Any:
        raw, normalize = self.actor.rollout, self.agent.normalizer
        return self.algorithm.samples(
            raw._replace(
                obs=normalize(raw.obs),
                next_obs=normalize(raw.next_obs),
                reward=raw.reward * self.reward_scale.factor,
            )
        )

    def _hand_over(self) -> None:
        if self._scales_itself:
            self.reward_scale.update(self.actor.rollout.reward, self.actor.rollout.valid)
        torch.cat([column.flatten(0, 1) for column in self._samples()], 1, out=self.rows)

    def _upkeep(self) -> None:
        """The normaliser moves only here, so that the learners see what the policy acted on."""
        rollout, count = self.actor.rollout, self.counters
        self.agent.normalizer.update(rollout.obs.flatten(0, 1), rollout.valid.flatten())
        self.algorithm.schedule(count.policy_updates)
        for module in self.algorithm.modules() if count.ticks else ():
            if isinstance(module, Adam):
                module.refresh()
