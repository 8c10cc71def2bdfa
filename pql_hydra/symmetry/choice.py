"""What `algo.symmetry` comes to for one run. Importing this imports no MuJoCo."""

from __future__ import annotations

import dataclasses
from typing import Any, Mapping

from pql_hydra.algorithms.distill import DistillAlgorithm
from pql_hydra.algorithms.ppo import PPOAlgorithm
from pql_hydra.core.agent import Agent
from pql_hydra.core.on_policy import OnPolicyAlgorithm
from pql_hydra.envs.backend import Backend
from pql_hydra.envs.registry import Mujoco
from pql_hydra.errors import InputError
from pql_hydra.symmetry.mirror import Mirror, NoMirror
from pql_hydra.symmetry.transform import MirrorHalf

KEY = "symmetry"  # in a checkpoint, and in the start summary


@dataclasses.dataclass(frozen=True)
class Symmetry:
    """With neither a mirror nor a reason, the run did not ask for one."""

    mirror: Mirror | None = None
    reason: str = ""  # why there is none

    @classmethod
    def of_new_run(
        cls, agent: Agent, backend: Backend, teacher: Mapping[str, Any] | None
    ) -> Symmetry:
        wanted = agent.algorithm.settings.symmetry
        if not wanted:
            return cls()
        try:
            _require_support(agent, backend, teacher)
            from pql_hydra.symmetry.search import find_mirror

            return cls(find_mirror(backend, agent.spec))
        except NoMirror as reason:
            if wanted == "auto":
                return cls(reason=str(reason))
            raise InputError(
                f"algo.symmetry=true, but {reason}. Give algo.symmetry=false to train without it."
            ) from None

    @classmethod
    def of_checkpoint(cls, content: Mapping[str, Any]) -> Symmetry:
        if KEY not in content:
            return cls()
        mirror = content[KEY]["mirror"]
        return cls(Mirror.from_dict(mirror) if mirror else None, content[KEY]["reason"])

    def checkpoint(self) -> dict[str, Any]:
        return {KEY: dataclasses.asdict(self)} if self.mirror or self.reason else {}

    def transform(self) -> MirrorHalf | None:
        return MirrorHalf(self.mirror) if self.mirror else None

    def summary_rows(self) -> dict[str, str]:
        if self.mirror is None:
            return {KEY: f"off, as {self.reason}"} if self.reason else {}
        text = f"checked to {self.mirror.tolerance:.0%}. Half of each batch is mirrored"
        if self.mirror.constants:
            text += f", while {len(self.mirror.constants)} constant observations keep their values"
        return {KEY: text}


def _require_support(agent: Agent, backend: Backend, teacher: Mapping[str, Any] | None) -> None:
    if not isinstance(backend, Mujoco) or backend.sim.target or not backend.has_physics:
        raise NoMirror("only a task with a MuJoCo model, on sim=mujoco or sim=warp, can be checked")
    if agent.state_size:
        raise NoMirror("a policy's memory has no mirror image")
    algorithm, known = agent.algorithm, (PPOAlgorithm.samples, DistillAlgorithm.samples)
    if isinstance(algorithm, OnPolicyAlgorithm) and type(algorithm).samples not in known:
        raise NoMirror(f"{type(algorithm).__name__} has samples of its own, with no known image")
    # The student would be taught a blend of a lopsided gait and its image.
    if teacher and not Symmetry.of_checkpoint(teacher).mirror:
        raise NoMirror("the teacher was trained without a mirror")
