"""All of an engine but its schedule: the roles, their generators, preparing, and saving."""

from __future__ import annotations

import contextlib
from dataclasses import asdict
from typing import Any, Callable, Iterator, Mapping, Sequence

import torch

from pql_hydra.core.agent import Agent
from pql_hydra.core.parts import ACTOR, VALUE
from pql_hydra.runtime.actor import Actor
from pql_hydra.runtime.engine import REWIND_UPDATES, Counters, EngineOptions, derive_seed
from pql_hydra.runtime.executors import Jobs
from pql_hydra.runtime.inductor import wait_for_builds
from pql_hydra.runtime.learner import Learner
from pql_hydra.runtime.precision import network_precision
from pql_hydra.runtime.reward_scale import RewardScale
from pql_hydra.runtime.schedule import Edge
from pql_hydra.runtime.streams import executor_for


class BaseEngine:
    """A subclass builds the roles, and says in `tick` who works when. `updates_per_tick` has an
    entry for each learner."""

    counters: Counters

    def __init__(
        self,
        agent: Agent,
        actor: Actor,
        learners: Mapping[str, Learner],
        updates_per_tick: Mapping[str, int],
        reward_scale: RewardScale,
        edges: Sequence[Edge],
        concurrent: bool,
        options: EngineOptions,
    ) -> None:
        self.agent, self.actor, self.learners, self.edges = agent, actor, learners, edges
        self.updates_per_tick, self.reward_scale = updates_per_tick, reward_scale
        self.env, self.seed = actor.env, options.seed
        self.num_envs = self.env.num_envs + options.other_envs  # of all processes
        self.steps_per_tick = self.num_envs * len(actor.recorder.columns[0])
        self._precision = network_precision(options.mixed_precision, self.env.device)
        self._prepared = self._has_learned = False  # in this process
        self._seed_generators()
        graphs = self.capturable() if options.cuda_graphs else {}
        self.executor = executor_for(
            self.devices(), edges, graphs, concurrent, options.default_actor_stream
        )
        self.executor.drain()

    @property
    def learning(self) -> bool:
        """Whether the next tick makes updates."""
        raise NotImplementedError

    @property
    def compiled(self) -> bool:
        return any(learner.compiled for learner in self.learners.values())

    @property
    def needs_preparing(self) -> bool:
        return self.learning and not (self._prepared or self._has_learned)

    @property
    def in_simulator(self) -> bool:
        return self.actor.working

    def prepare(self, announce: Callable[[str], None] = lambda stage: None) -> None:
        if not self.needs_preparing:
            return
        learners = self._active_learners()
        # The actor's graphs are the quickest to trace, and so to give the C++ compiler work.
        stages = {ACTOR: {ACTOR: self.actor.prepare}}
        stages.update({role: {role: self._precision(x.trace)} for role, x in learners.items()})
        stages["machine code"] = {role: self._precision(x.prepare) for role, x in learners.items()}
        self.executor.drain()
        for number, (name, jobs) in enumerate(stages.items(), 1):
            announce(f"{name.replace('_', ' ')} ({number} of {len(stages)})")
            self.executor.tick(jobs, {}, in_turn=True)
        wait_for_builds()
        self.executor.busy_seconds()  # which are no part of training
        self._prepared = True

    def tick(self, budget_used: float = 0.0) -> None:
        # The first tick that learns runs the roles in turn: it warms them up for capture, and
        # compiles whatever is not prepared.
        first = self.learning and not self._has_learned
        if first:
            self.actor.use_compiled()
        self._run_tick(budget_used, in_turn=first)
        if first:
            self._has_learned = True
        self.counters.ticks += 1
        self.counters.env_steps += self.steps_per_tick

    def abandon_tick(self) -> bool:
        self.executor.close()  # which waits for any learners that work beside the actor
        return self.actor.working and not any(x.working for x in self.learners.values())

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self.executor.drain()
        self._update_agent()
        try:
            yield
        finally:
            self.executor.drain()

    def collect(self) -> dict[str, float]:
        if not self.actor.working:
            self.env.check()
        metrics = self.actor.episodes.collect()
        for learner in self.learners.values():
            metrics.update(learner.collect())
        metrics.update(self.agent.algorithm.scheduled())
        if self.reward_scale.automatic and VALUE in self.learners:
            metrics["value/reward_scale"] = float(self.reward_scale.factor)
        return metrics

    def busy_seconds(self) -> dict[str, float]:
        return self.executor.busy_seconds()

    def close(self) -> None:
        self.executor.close()

    def state_dict(self, with_replay: bool) -> dict[str, Any]:
        return {
            "counters": asdict(self.counters),
            "device_type": self.env.device.type,
            "generators": {role: rng.get_state() for role, rng in self._generators().items()},
            "bad_worlds": self.actor.episodes.exploded_total,
            "reward_scale": self.reward_scale.state_dict(),
            "lasting": self.env.lasting_state(),  # such as a curriculum's levels
            # The episodes under way.
            "worlds": self.actor.episodes_state() if with_replay else None,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.counters = type(self.counters)(**state["counters"])
        self.actor.episodes.exploded_total.copy_(state["bad_worlds"])
        self.reward_scale.continue_from(state["reward_scale"])
        self._load_schedule(state)
        if self.learning:
            self.actor.take_example_step()
        # Generator and simulator states mean nothing to another kind of device.
        same_device = state["device_type"] == self.env.device.type
        self._seed_generators()
        if same_device and state["generators"]:
            for role, generator in self._generators().items():
                generator.set_state(state["generators"][role])
        own_steps = self.counters.env_steps * self.env.num_envs // self.num_envs
        self.env.load_lasting_state(state["lasting"], own_steps)
        if same_device and state["worlds"] and self.env.state_dict() is not None:
            self.actor.load_episodes_state(state["worlds"])
        else:
            self.actor.restart_episodes(derive_seed(self.seed, "envs", self.counters.ticks))
        self.executor.drain()

    def start_from(self, updates: int, reward_scale: Mapping[str, Any] | None) -> None:
        self.counters.prior_updates = updates
        self.reward_scale.continue_from(reward_scale or {})
        self._start_fine_tuning()
        self.executor.drain()

    def devices(self) -> dict[str, torch.device]:
        learners = {role: learner.device for role, learner in self.learners.items()}
        return {ACTOR: self.actor.device, **learners}

    def capturable(self) -> dict[str, list[torch.Generator]]:
        """The roles whose work may be captured, and the generators that each draws from."""
        roles = {role: [learner.generator] for role, learner in self.learners.items()}
        if self.env.capturable_with:
            roles[ACTOR] = [self.actor.generator, *self.env.capturable_with]
        return roles

    # What a schedule gives.

    def adopt_changes(self) -> None:
        raise NotImplementedError

    def _run_tick(self, budget_used: float, in_turn: bool) -> None:
        raise NotImplementedError

    def _load_schedule(self, state: dict[str, Any]) -> None:
        """Load what the subclass adds to `state_dict`. The counters are loaded already."""
        raise NotImplementedError

    def _start_fine_tuning(self) -> None:
        raise NotImplementedError

    def _update_agent(self) -> None:
        """Bring `agent` up to date, if the roles work on copies of it."""

    # What a schedule uses.

    def _start_updates(self) -> Jobs:
        """The learners' jobs in this tick, whose updates it counts."""
        jobs: dict[str, Callable[[], None]] = {}
        for role, learner in self._active_learners().items():
            jobs[role] = self._precision(learner.work)
            if role == VALUE:
                self.counters.value_updates += self.updates_per_tick[role]
            else:
                self.counters.policy_updates += self.updates_per_tick[role]
        return jobs

    def _follow_budget(self, budget_used: float, updates: int) -> None:
        """After a budget has grown, the share that the learning rates see falls back slowly."""
        lowest = self.counters.budget_used - updates / REWIND_UPDATES
        self.counters.budget_used = max(budget_used, lowest)

    def _active_learners(self) -> dict[str, Learner]:
        if not self.learning:
            return {}
        return {role: x for role, x in self.learners.items() if self.updates_per_tick[role]}

    def _generators(self) -> dict[str, torch.Generator]:
        learners = {role: learner.generator for role, learner in self.learners.items()}
        return {ACTOR: self.actor.generator, **learners}

    def _seed_generators(self) -> None:
        for role, generator in self._generators().items():
            generator.manual_seed(derive_seed(self.seed, role, self.counters.ticks))
