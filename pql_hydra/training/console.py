"""The start summary, and a progress bar or, off a terminal, plain lines."""

from __future__ import annotations

import contextlib
import os
import shlex
import sys
from typing import Any, Callable, Mapping

from tqdm import tqdm

from pql_hydra.config.schema import Config
from pql_hydra.core.agent import Agent
from pql_hydra.runs.folder import RunFolder
from pql_hydra.runs.metrics import SHARE, TERM
from pql_hydra.training.hooks import Hook, Row
from pql_hydra.training.timers import Every


class Console(Hook):
    def __init__(
        self,
        config: Config,
        folder: RunFolder,
        seconds: float,
        charged: Callable[[], tuple[int, float]],
    ) -> None:
        self.config, self.folder, self.charged = config, folder, charged
        self.timer = Every(config.log_every_seconds, seconds)
        self.prefix = os.environ.get("PQL_HYDRA_JOB_LABEL", "")  # set for the jobs of a sweep
        self._latest: dict[str, Any] = {}
        self._bar: Any = None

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

    def before_tick(self, budget_used: float) -> None:
        if self._bar is not None:
            self._bar.update(budget_used - self._bar.n)

    def on_row(self, row: Row, agent: Agent, due: bool) -> None:
        self._latest.update(row)
        latest, config = self._latest, self.config
        parts = [f"{row['env_steps']:,} steps"]
        parts += [
            f"{name} {latest[key]:,.0f}"
            for name, key in (("return", "train/return"), ("eval", "eval/return"))
            if key in latest
        ]
        for name, key in (("training", "train/exploded_share"), ("eval", "eval/exploded_share")):
            if latest.get(key):
                parts.append(f"{_percent(latest[key])} of {name} episodes exploded")
        steps, seconds = self.charged()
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
        if _terms(row) or row.get("eval/exploded_share"):
            self.say(_evaluation(row))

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


def _evaluation(row: Row) -> str:
    ended = f"{_percent(row['eval/terminated_share'])} terminated"
    text = f"Evaluation: {row['eval/return']:,.1f}, {ended}.{_explosions(row)}"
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
