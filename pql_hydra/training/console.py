"""The start summary, and a progress bar or, off a terminal, plain lines."""

from __future__ import annotations

import contextlib
import os
import shlex
import sys
from typing import Any, Mapping

from tqdm import tqdm

from pql_hydra.core.agent import Agent
from pql_hydra.runs.folder import RunFolder
from pql_hydra.runs.metrics import SHARE, TERM
from pql_hydra.runs.objective import Objective
from pql_hydra.training.hooks import Hook, Row
from pql_hydra.training.timers import Every
from pql_hydra.training.trainer import Trainer


class Console(Hook):
    """It comes after the hook that chooses the best evaluation."""

    def __init__(self, trainer: Trainer, folder: RunFolder) -> None:
        self.trainer, self.config, self.folder = trainer, trainer.config, folder
        self.timer = Every(self.config.log_every_seconds, trainer.progress.seconds)
        self.prefix = os.environ.get("PQL_HYDRA_JOB_LABEL", "")  # set for the jobs of a sweep
        self._latest: dict[str, Any] = {}
        self._bar: Any = None
        self.objective = Objective.of(self.config.eval)
        self._label = "eval" if self.objective.is_return else self.objective.metric

    def start(self, facts: Mapping[str, str]) -> None:
        width = max(map(len, facts))
        for name, fact in {**facts, "folder": self.folder.path}.items():
            self.say(f"{name:<{width}}  {fact}")
        if sys.stdout and sys.stdout.isatty() and not self.prefix:
            layout = "{percentage:3.0f}% |{bar}| {desc}"
            self._bar = tqdm(total=1.0, file=sys.stdout, bar_format=layout, dynamic_ncols=True)

    def say(self, text: str) -> None:
        # A closed terminal or pipe must not end the run.
        with contextlib.suppress(OSError, ValueError, AttributeError):
            tqdm.write(self.prefix + text, file=sys.stdout)
            sys.stdout.flush()

    def compiling(self, stage: str) -> None:
        if self._bar is None:
            self.say(f"Compiling: {stage}")
        else:
            self._bar.set_description_str(f"compiling: {stage}")

    def before_tick(self, budget_used: float) -> None:
        if self._bar is not None:
            if self._bar.desc.startswith("compiling"):
                self._bar.set_description_str("")
            self._bar.update(budget_used - self._bar.n)

    def on_row(self, row: Row, agent: Agent, due: bool) -> None:
        self._latest.update(row)
        latest, config, best = self._latest, self.config, self.trainer.progress.best
        parts = [f"{row['env_steps']:,} steps"]
        figures = {
            "return": latest.get("train/return"),
            "length": latest.get("train/episode_length"),
            self._label: row.get(self.objective.key),  # an earlier one would pass for this policy's
            f"best {self._label}": best and best[0],
        }
        parts += [f"{name} {_figure(x)}" for name, x in figures.items() if x is not None]
        for name, key in (("training", "train/exploded_share"), ("eval", "eval/exploded_share")):
            if latest.get(key):
                parts.append(f"{_percent(latest[key])} of {name} episodes exploded")
        steps, seconds = self.trainer.charged
        left = [] if config.max_seconds is None else [config.max_seconds - seconds]
        if speed := latest.get("time/steps_per_second"):
            parts.append(f"{speed:,.0f} steps/s")
            if config.max_steps is not None:
                left.append((config.max_steps - steps) / speed)
        if left:
            parts.append(f"{tqdm.format_interval(max(0, min(left)))} left")
        if self._bar is None:
            self.say(f"{tqdm.format_interval(row['seconds'])}  " + ", ".join(parts))
        else:
            self._bar.set_description_str(", ".join(parts))
        passes_by = self._bar is not None and "eval/return" in row  # the bar will not keep it
        if _terms(row) or row.get("eval/exploded_share") or passes_by:
            self.say(_evaluation(row, self.objective))

    def on_end(self, summary: Mapping[str, Any]) -> None:
        if self._bar is not None:
            if summary["status"] == "finished":
                self.before_tick(1.0)
            self._bar.close()
        text = (
            f"{summary['status'].capitalize()} after {summary['env_steps']:,} steps in "
            f"{summary['seconds']:.0f} s (and {summary['startup_seconds']:.0f} s starting, "
            f"{summary['compile_seconds']:.0f} s compiling)."
        )
        if summary.get("eval_score") is not None:
            text += f" {self._label}: {_figure(summary['eval_score'])}."
        if summary["eval_return"] is not None:
            text += f" Evaluation return: {summary['eval_return']:,.1f}."
        elif "exploded_share" in summary:
            text += _explosions(self._latest)
        self.say(
            text + (f" Stopped by {summary['stopped_by']}." if "stopped_by" in summary else "")
        )
        if summary["status"] != "finished" and self.folder.latest.exists():
            resume = shlex.quote(f"resume={self.folder.path}")
            self.say(f"To go on: python -m pql_hydra.train {resume}")
        elif summary["status"] == "finished" and not self.prefix:
            self._suggest_next(summary.get("eval_score", summary["eval_return"]))

    def _suggest_next(self, last: float | None) -> None:
        file, best = self.folder.latest, self.trainer.progress.best
        is_behind = best is not None and (last is None or not self.objective.reaches(last, best[0]))
        if best is not None and is_behind and self.folder.best.exists():
            file, score = self.folder.best, f"{best[0]:,.1f}"
            if not self.objective.is_return:
                score = f"{self._label} {_figure(best[0])}"
            self.say(f"An earlier policy was better: {file.name} has {score}.")
        command = "play" if self.trainer.backend.draws else "evaluate"
        self.say(f"Next: python -m pql_hydra.{command} {shlex.quote(f'checkpoint={file}')}")


def _figure(value: float) -> str:
    """Three digits at least, as some tasks' returns are all near zero."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _evaluation(row: Row, objective: Objective) -> str:
    figures = f"{row['eval/return']:,.1f}"
    if objective.key in row and not objective.is_return:
        figures = f"{objective.metric} {_figure(row[objective.key])}, return {figures}"
    ended = f"{_percent(row['eval/terminated_share'])} terminated"
    text = f"Evaluation: {figures}, {ended}.{_explosions(row)}"
    if terms := _terms(row):
        text += f" Terms: {', '.join(terms)}"
    return text


def _explosions(row: Row) -> str:
    if not row.get("eval/exploded_share"):
        return ""
    exploded, episodes = row["eval/bad_worlds"], row["eval/episodes"]
    return f" {exploded:,} of {episodes:,} episodes exploded, and count as failures."


def _terms(row: Row) -> list[str]:
    """A flag's mean over steps is small however often it ends an episode, so it gives way."""
    terms = []
    for name in [key[len(TERM) :] for key in row if key.startswith(TERM)]:
        if SHARE + name in row:
            terms.append(f"{name} {_percent(row[SHARE + name])} of episodes")
        else:
            terms.append(f"{name} {row[TERM + name]:.3g}")
    return terms


def _percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if 0 < share < 0.01:
        return "under 1%"
    return "over 99%" if 0.99 < share < 1 else f"{share:.0%}"
