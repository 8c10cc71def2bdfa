"""The schedule of PPO and distillation. A tick is one rollout, and then all its updates.

The roles take turns on one agent: first the actor, and then both learners at once.
"""

from __future__ import annotations

from typing import Any, cast

from pql_hydra.core.agent import Agent
from pql_hydra.core.env import Env
from pql_hydra.core.on_policy import OnPolicyAlgorithm
from pql_hydra.core.parts import ACTOR
from pql_hydra.runtime.actor import Actor
from pql_hydra.runtime.base import BaseEngine
from pql_hydra.runtime.batches import RolloutBatches, RolloutSamples
from pql_hydra.runtime.engine import Counters, EngineOptions, derive_seed
from pql_hydra.runtime.learner import Learner
from pql_hydra.runtime.recorders import RolloutRecorder
from pql_hydra.runtime.reward_scale import RewardScale
from pql_hydra.runtime.schedule import Edge
from pql_hydra.runtime.statistics import Statistics


class OnPolicyEngine(BaseEngine):
    """The first rollout only measures the observations, for the normaliser."""

    refilling = False  # there is no replay

    def __init__(self, agent: Agent, env: Env, topology: str, options: EngineOptions) -> None:
        self.algorithm = cast(OnPolicyAlgorithm, agent.algorithm)
        self.topology, self.counters = topology, Counters()
        settings, roles = self.algorithm.settings, self.algorithm.learner_roles
        reward_scale = RewardScale(options.reward_scale).to(env.device)
        obs = env.reset(derive_seed(options.seed, "envs"), stagger=True)
        recorder = RolloutRecorder(agent, obs, settings.horizon)
        self.rollout = recorder.rollout
        self.statistics = Statistics(agent.normalizer, reward_scale, options.actor_channel)
        if options.actor_channel is not None:
            vars(self.algorithm)["sum_over_processes"] = options.actor_channel.sum
        self.samples = RolloutSamples(
            self.rollout, agent, reward_scale, keeps_raw_obs=options.transform is not None
        )
        super().__init__(
            agent,
            Actor(agent, env, obs, recorder, options),
            {role: Learner(role, agent, RolloutBatches(self.samples), options) for role in roles},
            dict.fromkeys(roles, settings.epochs * settings.minibatches),
            reward_scale,
            [Edge(role, ACTOR, role.replace("learner", "weights")) for role in roles],
            topology != "serial",
            options,
        )

    @property
    def learning(self) -> bool:
        return self.counters.ticks > 0

    @property
    def first_update_step(self) -> int:
        return self.steps_per_tick

    def adopt_changes(self) -> None:
        self.executor.drain()

    def describe(self) -> dict[str, Any]:
        horizon = self.algorithm.settings.horizon
        actor = {"name": ACTOR, "num_envs": self.env.num_envs, "steps_per_tick": horizon}
        learners = [
            {"name": role, "updates_per_tick": count, "enabled": True}
            for role, count in self.updates_per_tick.items()
        ]
        edges = [*(Edge(ACTOR, role, "rollout") for role in self.learners), *self.edges]
        return {
            "name": self.topology,
            "roles": [actor, *learners],
            "edges": [{"from": e.source, "to": e.target, "kind": e.kind} for e in edges],
            "invariants": {
                "transitions_per_tick": self.steps_per_tick,
                "max_policy_lag_updates": 0,
            },
        }

    def _run_tick(self, budget_used: float, in_turn: bool) -> None:
        self._follow_budget(budget_used, max(self.updates_per_tick.values()))
        self.algorithm.budget_used = self.counters.budget_used
        after_rollout = self._precision(self._after_rollout)
        self.executor.tick({ACTOR: self._roll_out}, {ACTOR: after_rollout}, in_turn)
        self.executor.tick(self._start_updates(), {ACTOR: self._after_updates}, in_turn)

    def _roll_out(self) -> None:
        if self.agent.state_size:
            self.rollout.state.copy_(self.actor.policy_state.current())
        self.actor.work()

    def _after_rollout(self) -> None:
        self.statistics.reward_scale.update(self.rollout.reward, self.rollout.valid)
        self.statistics.combine()
        self.samples.refresh()

    def _after_updates(self) -> None:
        """The normaliser moves only here, so that the learners see what the policy acted on."""
        seen, valid = self.rollout.obs.flatten(0, 1), self.rollout.valid.flatten()
        self.statistics.normalizer.update(seen, valid)
        self.statistics.combine()
        self.algorithm.schedule(self.counters.policy_updates)
        for learner in self._active_learners().values():
            learner.refresh_optimizers()

    def _load_schedule(self, state: dict[str, Any]) -> None:
        self.algorithm.prior_updates = self.counters.prior_updates

    def _start_fine_tuning(self) -> None:
        self.algorithm.prior_updates = self.counters.prior_updates
        self.algorithm.start_gently()
