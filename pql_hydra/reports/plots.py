"""Learning curves."""

from __future__ import annotations

import io
import textwrap
import warnings
from typing import Any, Iterable

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from pql_hydra.reports.statistics import bootstrap_interval, interquartile_mean
from pql_hydra.reports.study import RETURN, Run, band

AXES = {"env_steps": "Environment steps", "seconds": "Training wall-clock (s)"}
STYLES = ("-", "--", ":", "-.")
# Labels are the user's text, in which $ starts no formula. Publishers refuse Type 3 fonts.
STYLE: Any = {"text.parse_math": False, "pdf.fonttype": 42}


def learning_curves(
    title: str, groups: dict[str, list[Run]], axis: str, metric: str, formats: Iterable[str]
) -> dict[str, bytes]:
    """Each group's interquartile mean, its bootstrap interval, and each seed faintly."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's own text has them
        lines = {}
        figure = Figure(figsize=(6.4, 4.0), dpi=110)
        plot = figure.subplots()
        for index, (label, members) in enumerate(groups.items()):
            runs = [run for run in members if len(run.values)]
            if not runs:
                continue
            colour, style = f"C{index % 10}", STYLES[index // 10 % len(STYLES)]
            for run in runs:
                plot.plot(run.curve[axis], run.values, ".-", color=colour, alpha=0.3, lw=0.7, ms=3)
            points, values = band(runs, axis)
            count = f"{len(runs)} run{'s' if len(runs) > 1 else ''}"
            text = textwrap.fill(f"{label} ({count})", 90)
            (lines[text],) = plot.plot(
                points, interquartile_mean(values), style, color=colour, lw=2
            )
            if len(points):
                low, high = bootstrap_interval(values, 2000)
                plot.fill_between(points, low, high, color=colour, alpha=0.15, lw=0)
        name = "Evaluation return" if metric == RETURN else metric
        plot.set(title=title, xlabel=AXES[axis], ylabel=name)
        plot.set_xlim(left=0)
        if axis == "env_steps":
            plot.xaxis.set_major_formatter(EngFormatter(sep=""))
        plot.grid(alpha=0.25)
        plot.spines[["top", "right"]].set_visible(False)
        legend = plot.legend(
            lines.values(), ["."] * len(lines), frameon=False, fontsize=8, loc="upper left",
            bbox_to_anchor=(0, -0.16),
        )  # fmt: skip
        for entry, text in zip(legend.get_texts(), lines):  # or one that starts with _ is left out
            entry.set_text(text)
        images = {suffix: io.BytesIO() for suffix in formats}
        for suffix, image in images.items():
            figure.savefig(image, format=suffix, bbox_inches="tight")
    return {suffix: image.getvalue() for suffix, image in images.items()}
