"""The curves that benchmarks.learning saves, as a table and a figure.

python -m benchmarks.curves curves.jsonl --figure curves.png
"""

from __future__ import annotations

import argparse
import json
import math
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Dict, Sequence

from benchmarks.common import print_table

Point = Dict[str, float]
#: Upper limits: on the share of episodes, in rad/s twice, and on the share of time. Only a biped
#: is held to the last three.
GOOD_GAIT = {"falls": 0.05, "turning": 0.3, "rocking": 0.5, "limp": 0.05}
GOOD_POSE = 0.08  # metres of `pose_error`


@dataclass
class Curve:
    trainer: str
    task: str
    seed: int
    compile_seconds: float
    #: Each has the training `seconds`, the `score`, and the share of episodes that are `falls`.
    points: list[Point] = field(default_factory=list)
    #: Seconds from the command to the first update, `cold` and `warm`, if they were measured.
    starts: dict[str, float] = field(default_factory=dict)

    @property
    def is_error(self) -> bool:
        """Whether the score is a tracking error, in place of the return."""
        return self.task == "Velocity"

    def time_to(self, goal: float) -> float:
        """When the lines to the first evaluation that meets the goal have all crossed it."""
        before = None
        for point in self.points:
            margins = self._margins(point, goal)
            if min(margins) >= 0:
                if before is None:
                    return point["seconds"]
                pairs = zip(self._margins(before, goal), margins)
                share = max(old / (old - new) for old, new in pairs if old < 0)
                return before["seconds"] + share * (point["seconds"] - before["seconds"])
            before = point
        return math.inf

    def _margins(self, point: Point, goal: float) -> list[float]:
        if "pose_error" in point:
            return [point["score"] - goal, GOOD_POSE - point["pose_error"]]
        if not self.is_error:
            return [point["score"] - goal]
        limits = {"score": goal, **GOOD_GAIT}
        return [limit - point[name] for name, limit in limits.items() if name in point]

    def append_to(self, path: Path) -> None:
        with path.open("a") as file:
            print(json.dumps(asdict(self)), file=file)


def described(point: Point) -> str:
    text = f"{point['score']:,.5g} at {point['seconds']:.0f} s, {point['falls']:.0%} falls"
    others = [name for name in point if name not in ("seconds", "score", "falls")]
    return ", ".join([text, *(f"{name} {point[name]:.3f}" for name in others)])


def print_summary(curves: Sequence[Curve], goals: Sequence[float]) -> None:
    def seconds(value: float) -> str:
        return f"{value:.0f}" if value < math.inf else "not reached"

    table = []
    for group in dict.fromkeys((curve.task, curve.trainer) for curve in curves):
        runs = [curve for curve in curves if (curve.task, curve.trainer) == group]
        cells = []
        for goal in goals:
            times = [run.time_to(goal) for run in runs]
            median = statistics.median(times)
            cell = f"{seconds(median)} ({', '.join(map(seconds, times))})"
            for cache, start in runs[0].starts.items() if median < math.inf else ():
                cell += f"; {seconds(start + median)} from a {cache} command"
            cells.append(cell)
        cells.append("; ".join(described(run.points[-1]) for run in runs))
        table.append([*group, *cells, ", ".join(seconds(run.compile_seconds) for run in runs)])
    header = [f"Seconds to {goal:,.5g}: median (seeds)" for goal in goals]
    print_table(["Task", "Trainer", *header, "Last", "Compile seconds"], table)


def draw(curves: Sequence[Curve], path: Path) -> None:
    from matplotlib.figure import Figure

    tasks = list(dict.fromkeys(curve.task for curve in curves))
    trainers = list(dict.fromkeys(curve.trainer for curve in curves))
    figure = Figure(figsize=(5 * len(tasks), 3.4), layout="constrained")
    for axes, task in zip(figure.subplots(1, len(tasks), squeeze=False)[0], tasks):
        lines = {}
        for curve in (curve for curve in curves if curve.task == task):
            seconds, scores = ([x[key] for x in curve.points] for key in ("seconds", "score"))
            colour = f"C{trainers.index(curve.trainer)}"
            (lines[curve.trainer.upper()],) = axes.plot(seconds, scores, color=colour, lw=1.2)
        axes.set(title=task, xscale="log", xlabel="Training seconds", ylabel="Evaluation return")
        axes.legend(lines.values(), lines.keys())
        axes.grid(alpha=0.3, which="both")
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--goals", nargs="+", type=float, default=[3000, 7000])
    parser.add_argument("--figure", type=Path)
    args = parser.parse_args()
    curves = [Curve(**json.loads(line)) for line in args.file.read_text().splitlines()]
    print_summary(curves, args.goals)
    if args.figure:
        draw(curves, args.figure)


if __name__ == "__main__":
    main()
