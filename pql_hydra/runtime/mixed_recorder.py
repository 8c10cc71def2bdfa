"""What the actor keeps of its steps, where batches have demonstrations or hindsight."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

import torch
from torch import Tensor

from pql_hydra.buffers.demonstrations import Demonstrations
from pql_hydra.buffers.goals import Goals
from pql_hydra.buffers.ring import pack, unpack
from pql_hydra.core.agent import Agent
from pql_hydra.core.batch import Batch
from pql_hydra.core.env import Env, Step
from pql_hydra.runtime.recorders import TransitionRecorder
from pql_hydra.runtime.statistics import Statistics

#: The share of relabelled rows that the reward scale takes to reach their goal.
REACHING_SHARE = 0.1


class MixedRecorder(TransitionRecorder):
    """The normaliser and the reward scale describe the batches, and not only the actor's steps.
    Otherwise what only a demonstration shows, such as a lifted cube, would be clipped, and a
    sparse task's first reward would be magnified a hundredfold.

    With `goals` it also stages single steps, for an `EpisodeRing`. `obs` is the first observation.
    """

    def __init__(
        self,
        agent: Agent,
        env: Env,
        steps: int,
        statistics: Statistics,
        obs: Tensor,
        demos: Demonstrations | None,
        goals: Goals | None,
    ) -> None:
        super().__init__(agent, env, steps, statistics)
        settings, self.goals, self.has_demos = agent.algorithm.settings, goals, demos is not None
        demo_share = settings.demo_share if demos else 0.0
        batch_rows = env.num_envs / (1 - demo_share)  # that a step of the actor stands for
        if demos is not None:
            steps_shown = unpack(demos.rows, env.spec)
            variance, mean = torch.var_mean(steps_shown.obs.double(), 0, correction=0)
            self._demo_moments = mean.to(env.device), variance.to(env.device)
            self._demo_square = steps_shown.reward.double().square().mean().to(env.device)
            self._demo_rows = torch.full_like(self._demo_square, demo_share * batch_rows)
        if goals is not None:
            self.steps, self.starts = torch.zeros_like(self.rows), torch.zeros_like(self.valid)
            self.step_valid = torch.zeros_like(self.valid)
            self.columns = (*self.columns, self.steps, self.step_valid, self.starts)
            self._starts = torch.ones_like(self.valid[0])
            relabelled = settings.hindsight * batch_rows
            self._is_relabelled = torch.arange(env.num_envs, device=env.device) < relabelled
            goal = goals.achieved(obs)
            reached = goals.outcome(goal, goal, torch.zeros_like(self._starts))[0]
            self._reached_square = reached.double().square().mean()
            self._reached_rows = torch.full_like(self._reached_square, REACHING_SHARE * relabelled)

    def record(self, obs: Tensor, action: Tensor, step: Step) -> Sequence[Tensor]:
        staged = super().record(obs, action, step)
        if self.goals is None:
            return staged
        goes_on, starts = (~step.terminated).float(), self._starts.clone()
        self._starts.copy_(step.starts_episode())
        single = pack(Batch(obs, action, step.reward, goes_on, step.next_obs))
        return (*staged, single, step.valid, starts)

    def update_statistics(self, obs: Tensor, step: Step) -> None:
        if self.goals is not None:
            relabelled = self.goals.aimed_at(obs, self.goals.achieved(step.next_obs))
            obs = torch.where(self._is_relabelled[:, None], relabelled, obs)
            self.reward_scale.merge(self._reached_rows, self._reached_rows * self._reached_square)
        if self.has_demos:
            self.normalizer.merge(self._demo_rows, *self._demo_moments)
            self.reward_scale.merge(self._demo_rows, self._demo_rows * self._demo_square)
        super().update_statistics(obs, step)

    def state_dict(self) -> dict[str, Any]:
        starts = {} if self.goals is None else {"starts": self._starts}
        return {**super().state_dict(), **starts}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        if self.goals is not None:
            self._starts.copy_(state["starts"])
