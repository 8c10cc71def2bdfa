"""The start summary, and a progress bar or, off a terminal, plain lines."""

from __future__ import annotations

import contextlib
import os
import sys
from typing import Any, Mapping

from tqdm import tqdm

from pql_hydra.config.schema import Config


class Console:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.prefix = os.environ.get("PQL_HYDRA_JOB_LABEL", "")  # set for the jobs of a sweep
        self._latest: dict[str, Any] = {}
        self._bar: Any = None

    def start(self, facts: Mapping[str, str]) -> None:
        width = max(map(len, facts))
        for name, fact in facts.items():
            self.say(f"{name:<{width}}  {fact}")
        if sys.stdout.isatty() and not self.prefix:
            layout = "{percentage:3.0f}% |{bar}| {desc}"
            self._bar = tqdm(total=1.0, file=sys.stdout, bar_format=layout, dynamic_ncols=True)

    def say(self, text: str) -> None:
        with contextlib.suppress(OSError):  # a closed terminal or pipe must not end the run
            tqdm.write(self.prefix + text, file=sys.stdout)
            sys.stdout.flush()

    def advance(self, share: float) -> None:
        if self._bar is not None:
            self._bar.update(min(share, 1.0) - self._bar.n)

    def row(self, row: Mapping[str, float]) -> None:
        self._latest.update(row)
        latest, config = self._latest, self.config
        parts = [f"{row['env_steps']:,} steps"]
        parts += [
            f"{name} {latest[key]:,.0f}"
            for name, key in (("return", "train/return"), ("eval", "eval/return"))
            if key in latest
        ]
        left = [] if config.max_seconds is None else [config.max_seconds - row["seconds"]]
        if speed := latest.get("time/steps_per_second"):
            parts.append(f"{speed:,.0f} steps/s")
            if config.max_steps is not None:
                left.append((config.max_steps - row["env_steps"]) / speed)
        if left:
            parts.append(f"{tqdm.format_interval(max(0, min(left)))} left")
        if self._bar is None:
            self.say(f"{tqdm.format_interval(row['seconds'])}  " + ", ".join(parts))
        else:
            self._bar.set_description_str(", ".join(parts))

    def finish(self, summary: Mapping[str, Any], resume: str) -> None:
        if self._bar is not None:
            if summary["status"] == "finished":
                self.advance(1.0)
            self._bar.close()
        text = (
            f"{summary['status'].capitalize()} after {summary['env_steps']:,} steps in "
            f"{summary['seconds']:.0f} s (and {summary['startup_seconds']:.0f} s starting, "
            f"{summary['compile_seconds']:.0f} s compiling)."
        )
        if summary["eval_return"] is not None:
            text += f" Evaluation return: {summary['eval_return']:,.1f}."
        self.say(text)
        if summary["status"] == "interrupted":
            self.say(f"To go on: {resume}")
