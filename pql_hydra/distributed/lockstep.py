"""The leader's and the others' halves of each order. Each pair makes the same collectives."""

from __future__ import annotations

import dataclasses
import hashlib
import logging
from typing import Any, Callable

import torch

from pql_hydra.core.agent import Agent
from pql_hydra.distributed.saved_state import joined, own_part
from pql_hydra.distributed.team import Order, ProcessLost, Team
from pql_hydra.errors import InputError
from pql_hydra.runtime.base import BaseEngine

log = logging.getLogger(__name__)


class Leader:
    """An Engine that has the other processes do what it does. The training loop runs only here,
    so all timers, budgets and signals are judged in one place."""

    def __init__(self, engine: BaseEngine, team: Team) -> None:
        self.engine, self.team = engine, team
        self.repairs = 0  # times that another process's weights had drifted from these
        self._ticks = 0  # since the last row
        if any(x != dataclasses.asdict(engine.counters) for x in team.from_others()):
            raise InputError("The machines have different checkpoints. They must share a folder.")
        self._align_weights()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.engine, name)

    def prepare(self, announce: Callable[[str], None] = lambda stage: None) -> None:
        with self.team.ordering(Order.PREPARE):
            self.engine.prepare(announce)

    def tick(self, budget_used: float = 0.0) -> None:
        with self.team.ordering(Order.TICK, budget_used):
            self.engine.tick(budget_used)
        self._ticks += 1

    def abandon_tick(self) -> bool:
        """A step comes after its collective, so one that failed has moved no weight. A GPU may
        still be waiting in it."""
        is_intact = self.engine.abandon_tick()
        if self.team.lost:
            return self.engine.env.device.type == "cpu"
        return is_intact

    def collect(self) -> dict[str, float]:
        reports = self._ask(Order.COLLECT)
        for report in reports:
            self.engine.actor.episodes.take_in(report["episodes"])
        metrics = self.engine.collect()
        for name in metrics.keys() - {"sim/bad_worlds"}:  # which is a total already
            others = [x["metrics"][name] for x in reports if name in x["metrics"]]
            metrics[name] += sum(others)
            if others and name != "replay/size":
                metrics[name] /= 1 + len(others)
        traffic, ticks, self._ticks = self.team.take_traffic(), self._ticks, 0
        if ticks:
            metrics.update({f"processes/{k}_per_tick": x / ticks for k, x in traffic.items()})
        return {**metrics, "processes/repairs": self.repairs}

    def state_dict(self, with_replay: bool) -> dict[str, Any]:
        others = self._ask(Order.SAVE, with_replay)
        return joined(self.engine.state_dict(with_replay), others, self.team.place.size)

    def _ask(self, order: Order, value: float = 0.0) -> list[Any]:
        """The others' answers. If one is lost there are none, as what was learned must still be
        saved. The next tick then ends the run."""
        if not self.team.in_step:
            return []
        try:
            with self.team.ordering(order, value):
                answers = self.team.from_others()
                if order == Order.COLLECT:
                    self._align_weights()
        except ProcessLost as error:
            log.warning("%s", error)
            return []
        return answers

    def _align_weights(self) -> None:
        """Equal gradients keep weights equal only while every process rounds alike, which other
        hardware or another choice of kernels need not do."""
        agent = self.engine.agent
        has_drifted = set(self.team.from_others()) != {_digest(agent)}
        self.team.from_leader(dict(agent.state_dict()) if has_drifted else None)
        self.repairs += has_drifted


class Follower:
    def __init__(self, engine: BaseEngine, team: Team) -> None:
        self.engine, self.team = engine, team
        team.to_leader(dataclasses.asdict(engine.counters))
        self._align_weights()

    def obey(self, order: Order, value: float) -> None:
        engine = self.engine
        if order == Order.PREPARE:
            engine.prepare()
        elif order == Order.TICK:
            engine.tick(value)
        elif order == Order.COLLECT:
            with engine.paused():
                episodes = engine.actor.episodes.hand_over()
                self.team.to_leader({"episodes": episodes, "metrics": engine.collect()})
                self._align_weights()
        elif order == Order.SAVE:
            with engine.paused():
                self.team.to_leader(own_part(engine.state_dict(bool(value))))

    def _align_weights(self) -> None:
        self.team.to_leader(_digest(self.engine.agent))
        if (weights := self.team.from_leader()) is not None:
            self.engine.agent.load_state_dict(weights)
            self.engine.adopt_changes()


def _digest(agent: Agent) -> str:
    """Of the weights, the optimisers' moments and the normaliser."""
    digest = hashlib.sha256()
    for tensor in agent.state_dict().values():
        digest.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy())
    return digest.hexdigest()
