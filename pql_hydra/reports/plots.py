"""Learning curves."""

from __future__ import annotations

import io
import textwrap
import warnings
from typing import Any, Iterable

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from pql_hydra.reports.statistics import FEWEST_TO_COMPARE, half_width
from pql_hydra.reports.study import RETURN, Groups, Run, band, representative

AXES = {"env_steps": "Environment steps", "seconds": "Training wall-clock (s)"}
STYLES = ("-", "--", ":", "-.")
MARKERS = "osD^vP*"
# Labels are the user's text, in which $ starts no formula. Publishers refuse Type 3 fonts.
STYLE: Any = {"text.parse_math": False, "pdf.fonttype": 42}
BAND_MARGIN = 0.5  # how far bands may stretch the vertical axis, as a share of the data's range


def learning_curves(
    title: str,
    groups: Groups,
    axis: str,
    metric: str,
    formats: Iterable[str],
    threshold: float | None = None,
    lower_is_better: bool = False,
) -> dict[str, bytes]:
    """Each group's mean and its 95% interval, over its seeds drawn faintly."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's own text has them
        figure = Figure(figsize=(6.4, 3.3), dpi=110)
        plot = figure.subplots()
        legend = {}
        for label, runs in groups.items():
            index = sorted(groups).index(label)  # not its rank, which differs between tasks
            look: dict[str, Any] = {
                "color": f"C{index % 10}",
                "linestyle": STYLES[index // 10 % len(STYLES)],
                "marker": MARKERS[index % len(MARKERS)],
            }
            if any(run.exploded for run in runs):  # its mean is only that of its survivors
                look.update(linestyle=":", markerfacecolor="white")
            _draw_seeds(plot, runs, axis, look["color"], lower_is_better)
            if averaged := representative(runs):
                _draw_mean(plot, averaged, axis, look)
            legend[_caption(label, runs)] = Line2D([], [], **look)
        if any(run.explosions[axis] for runs in groups.values() for run in runs):
            legend["an evaluation that exploded"] = Line2D([], [], c="k", ls="", marker="x")
        if threshold is not None:
            line = plot.axhline(threshold, color="0.35", linestyle="--", lw=0.9)
            legend[f"threshold, {threshold:,.6g}"] = line
        _limit_height(plot, groups)
        name = "Evaluation return" if metric == RETURN else metric
        plot.set(title=title, xlabel=AXES[axis], ylabel=name)
        right = max(plot.dataLim.x1, 1)
        plot.set_xlim(-0.02 * right, 1.04 * right)  # so that no marker is cut
        if axis == "env_steps":
            plot.xaxis.set_major_formatter(EngFormatter(sep=""))
        plot.grid(alpha=0.25)
        plot.spines[["top", "right"]].set_visible(False)
        _draw_legend(plot, legend)
        images = {suffix: io.BytesIO() for suffix in formats}
        for suffix, image in images.items():
            figure.savefig(image, format=suffix, bbox_inches="tight")
    return {suffix: image.getvalue() for suffix, image in images.items()}


def _draw_seeds(plot: Any, runs: list[Run], axis: str, colour: str, lower_is_better: bool) -> None:
    """An explosion has no value, so it is marked on the worse edge."""
    edge = plot.get_xaxis_transform()
    for run in runs:
        plot.plot(run.curve[axis], run.values, ".-", color=colour, alpha=0.4, lw=0.7, ms=4)
        heights = [0.97 if lower_is_better else 0.03] * len(run.explosions[axis])
        plot.plot(run.explosions[axis], heights, "x", color=colour, ms=8, mew=2, transform=edge)


def _draw_mean(plot: Any, runs: list[Run], axis: str, look: dict[str, str]) -> None:
    """A line where the runs overlap, and a marker for where they end, which shows a group even
    if each of its runs has one evaluation."""
    colour, has_interval = look["color"], len(runs) >= FEWEST_TO_COMPARE
    points, values = band(runs, axis)
    if len(points) > 1:
        mean = values.mean(0)
        plot.plot(points, mean, color=colour, linestyle=look["linestyle"], lw=2)
        if has_interval:
            half = half_width(values)
            plot.fill_between(points, mean - half, mean + half, color=colour, alpha=0.15, lw=0)
    last = [run.values[-1] for run in runs]
    end = np.mean([run.curve[axis][-1] for run in runs])
    error = half_width(last) if has_interval else None
    plot.errorbar(end, np.mean(last), error, ms=8, capsize=3, zorder=3, **look)


def _caption(label: str, runs: list[Run]) -> str:
    averaged, exploded = len(representative(runs)), sum(run.exploded for run in runs)
    count = f"{len(runs)} run{'s' if len(runs) > 1 else ''}"
    if averaged < len(runs):
        count = f"{averaged} of {count}"
    if exploded:
        count += f", survivors only: {exploded} exploded"
    return textwrap.fill(f"{label} ({count})", 90)


def _limit_height(plot: Any, groups: Groups) -> None:
    """A wide band runs off the figure, and does not flatten the curves."""
    values = np.concatenate([run.values for runs in groups.values() for run in runs])
    if len(values) and (margin := BAND_MARGIN * np.ptp(values)) > 0:
        low, high = plot.get_ylim()
        plot.set_ylim(max(low, values.min() - margin), min(high, values.max() + margin))


def _draw_legend(plot: Any, entries: dict[str, Any]) -> None:
    legend = plot.legend(
        entries.values(),
        ["."] * len(entries),
        frameon=False,
        fontsize=9,
        loc="upper left",
        bbox_to_anchor=(0, -0.18),
        ncols=2 if max(map(len, entries)) < 36 else 1,
    )
    for entry, text in zip(legend.get_texts(), entries):  # or one that starts with _ is left out
        entry.set_text(text)
