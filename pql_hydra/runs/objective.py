"""What a run's evaluations are judged by: `eval.metric`. Importing this imports no torch."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Collection, Mapping

from pql_hydra.config.schema import Config
from pql_hydra.errors import InputError, suggest
from pql_hydra.runs.evaluations import exploded_share

RETURN = "return"
COMMON = (RETURN, "return_std", "length_mean", "terminated_share")  # in every evaluation


@dataclass(frozen=True)
class Objective:
    metric: str = RETURN
    lower_is_better: bool = False

    @classmethod
    def of(cls, keys: Any) -> Objective:
        """From a config's `eval` group."""
        return cls(keys.metric, keys.lower_is_better)

    @property
    def key(self) -> str:
        """In a row of metrics."""
        return f"eval/{self.metric}"

    @property
    def is_return(self) -> bool:
        return self.metric == RETURN

    def score(self, row: Mapping[str, Any]) -> float | None:
        """None if the row has no such figure, or an episode of its evaluation exploded."""
        return None if exploded_share(row) else row.get(self.key)

    def reaches(self, score: float, goal: float) -> bool:
        return score <= goal if self.lower_is_better else score >= goal

    def rank(self, score: float, episode_return: float) -> tuple[float, float]:
        """Higher is better. The return decides between equal scores, as success rates often are."""
        return -score if self.lower_is_better else score, episode_return

    def require_logged(self, terms: Collection[str], flags: Collection[str], hint: str) -> None:
        """Raises InputError unless an evaluation of a task with these terms has the metric."""
        known = [*COMMON, *(f"share_{name}" for name in flags)]
        known += [prefix + name for name in terms for prefix in ("final_", "mean_")]
        if self.metric in terms:
            named = " or ".join(key for key in known if key.partition("_")[2] == self.metric)
            raise InputError(f"eval.metric={self.metric}: say which of its figures, as in {named}.")
        if self.metric not in known:
            raise InputError(
                f"eval.metric={self.metric}: this task's evaluations have no such figure. "
                f"{suggest(self.metric, known)}{hint}"
            )


def goal_reached(config: Config, row: Mapping[str, Any]) -> str | None:
    """The key whose value the row's evaluation reaches, if any."""
    objectives = {"stop_at": Objective.of(config.eval), "stop_at_return": Objective()}
    for key, objective in objectives.items():
        goal, score = getattr(config, key), objective.score(row)
        if goal is not None and score is not None and objective.reaches(score, goal):
            return key
    return None
