"""A policy behind the runner's inputs and outputs. All that differs between the runner's
conventions and the task's is in this graph, so the runner is asked for plain readings."""

from __future__ import annotations

import math
from typing import Sequence

import torch
from torch import Tensor, nn

from pql_hydra.core.agent import Agent
from pql_hydra.tasks import rotations
from pql_hydra.tasks.legged.gait import LEAST_COMMAND

# The runner advances its phase whenever it reads it: once on reset, and once before each action.
CLOCK_LEAD = 2  # steps


class RunnerGraph(nn.Module):
    """From the runner's `obs` to its `actions`, which have a column for each of `num_motors`: the
    policy's, and then zeros for those that are held. `imu` is a quaternion in the root body."""

    def __init__(self, agent: Agent, num_motors: int, imu: Sequence[float]) -> None:
        super().__init__()
        self.agent, self.num_motors = agent, num_motors
        facts, group = agent.spec.facts, agent.spec.layout.policy
        self.history, self.terms = group.history, group.terms
        #: The terms that the runner is asked for, by our names, and their widths.
        self.widths = dict.fromkeys(("spin", "gravity", "command"), 3)
        self.widths.update(dict.fromkeys(("joint_angles", "joint_speeds", "action"), num_motors))
        if any(term.name == "clock" for term in self.terms):
            self.widths["clock"] = 2

        settings = facts["observation_settings"]
        scales = [torch.tensor(settings[term.name].get("scale", 1.0)) for term in self.terms]
        self.scales = torch.cat([x * torch.ones(term.size) for x, term in zip(scales, self.terms)])
        # The task's base frame is the world's in the default pose, whichever way the model faces.
        base = torch.tensor([facts["base_pose"][3:]])
        to_base = rotations.product(base, torch.tensor([imu]))
        self.imu_to_base = rotations.rotated(to_base.expand(3, 4), torch.eye(3))  # for row vectors
        lead = 2 * math.pi * CLOCK_LEAD * facts["control_dt"] / facts["gait_period"]
        sin, cos = math.sin(lead), math.cos(lead)
        self.turn_back = torch.tensor([[cos, sin], [-sin, cos]])
        self.first_clock = torch.tensor([0.0, 1.0])
        self.clock_stops = settings.get("clock", {}).get("stops", True)
        self.gait_commands = torch.tensor(facts.get("gait_commands", [1.0, 1.0, 1.0]))

    @property
    def obs_dim(self) -> int:
        return self.history * sum(self.widths.values())

    def forward(self, obs: Tensor) -> Tensor:
        # The runner's history is by term and ours by step. Both have the oldest first.
        parts = obs.split([self.history * width for width in self.widths.values()], 1)
        seen = {name: x.reshape(self.history, -1) for name, x in zip(self.widths, parts)}
        for name in ("spin", "gravity"):
            seen[name] = seen[name] @ self.imu_to_base
        if "clock" in seen:
            seen["clock"] = self._clock(seen["clock"], seen["command"], seen["action"])
        steps = torch.cat([seen[term.name][:, : term.size] for term in self.terms], 1)
        action = self.agent((steps * self.scales).reshape(1, -1))
        return nn.functional.pad(action, (0, self.num_motors - action.shape[1]))

    def _clock(self, wave: Tensor, command: Tensor, last_action: Tensor) -> Tensor:
        """[history, 2]: the task's sine and cosine, from the runner's."""
        wave = wave @ self.turn_back
        if self.history > 1:
            # The runner first fills its history with the phase of a step earlier, and the task
            # with its first. Those slots are the ones that no action came before.
            has_acted = last_action.abs().sum(1, keepdim=True) > 0
            wave = torch.where(has_acted, wave, self.first_clock)
        if self.clock_stops:  # the runner's never does
            size = (command * self.gait_commands).square().sum(1, keepdim=True).sqrt()
            wave = wave * (size > LEAST_COMMAND).float()
        return wave
