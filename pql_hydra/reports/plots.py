"""Learning curves."""

from __future__ import annotations

import io
import math
import textwrap
import warnings
from typing import Any, Iterable, NamedTuple, Sequence

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from pql_hydra.reports.appearance import Appearance
from pql_hydra.reports.statistics import FEWEST_TO_COMPARE, half_width
from pql_hydra.reports.study import RETURN, Groups, Run, band, representative

AXES = {"env_steps": "Environment steps", "seconds": "Training wall-clock (s)"}
STYLES = ("-", "--", ":", "-.")
MARKERS = "osD^vP*"
# Labels are the user's text, in which $ starts no formula. Publishers refuse Type 3 fonts.
STYLE: Any = {"text.parse_math": False, "pdf.fonttype": 42}
BAND_MARGIN = 0.5  # how far bands may stretch the vertical axis, as a share of the data's range
MOST_COLUMNS = 4  # of panels
CHARACTER_WIDTH = 0.58  # as a share of the font's size
HANDLE_WIDTH = 8  # characters, for a legend's line and the gaps around it


class Panel(NamedTuple):
    title: str
    groups: Groups
    metric: str
    lower_is_better: bool = False
    threshold: float | None = None


def learning_curves(
    panels: Sequence[Panel], axis: str, formats: Iterable[str], appearance: Appearance
) -> dict[str, bytes]:
    """Each group's mean and its 95% interval, over its seeds drawn faintly. The panels share
    one legend."""
    columns = math.ceil(len(panels) / math.ceil(len(panels) / MOST_COLUMNS))
    rows = math.ceil(len(panels) / columns)
    width, height = appearance.size or (max(6.4, 3.4 * columns), 3.2 * rows)
    points = 10 if width / columns >= 4 else 8
    with matplotlib.rc_context({**STYLE, "font.size": points}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's own text has them
        figure = Figure(figsize=(width, height), dpi=110, layout="constrained")
        legend: dict[str, Any] = {}
        for number, panel in enumerate(panels, 1):
            plot = figure.add_subplot(rows, columns, number)
            legend.update(_draw_panel(plot, panel, axis, appearance))
            if (number - 1) % columns and len({x.metric for x in panels}) == 1:
                plot.set_ylabel("")
        legend_height = _draw_legend(figure, legend, points - 1)
        if appearance.size is None:
            figure.set_figheight(height + legend_height)
        images = {suffix: io.BytesIO() for suffix in formats}
        for suffix, image in images.items():
            figure.savefig(image, format=suffix, dpi=300 if appearance.size else 110)
    return {suffix: image.getvalue() for suffix, image in images.items()}


def _draw_panel(plot: Any, panel: Panel, axis: str, appearance: Appearance) -> dict[str, Any]:
    """Returns the entries of its legend."""
    groups, order, legend = panel.groups, appearance.order or sorted(panel.groups), {}
    for label in sorted(groups, key=order.index) if appearance.is_ordered else groups:
        runs, index = groups[label], order.index(label)  # not its rank, which differs by task
        look: dict[str, Any] = {
            "color": f"C{index % 10}",
            "linestyle": STYLES[index // 10 % len(STYLES)],
            "marker": MARKERS[index % len(MARKERS)],
        }
        if any(run.exploded for run in runs):  # its mean is only that of its survivors
            look.update(linestyle=":", markerfacecolor="white")
        _draw_seeds(plot, runs, axis, look["color"], panel.lower_is_better)
        if averaged := representative(runs):
            _draw_mean(plot, averaged, axis, look)
        is_plain = label in appearance.labels and len(averaged) == len(runs)
        legend[label if is_plain else _caption(label, runs)] = Line2D([], [], **look)
    if any(run.explosions[axis] for runs in groups.values() for run in runs):
        legend["an evaluation that exploded"] = Line2D([], [], c="k", ls="", marker="x")
    if panel.threshold is not None:
        line = plot.axhline(panel.threshold, color="0.35", linestyle="--", lw=0.9)
        legend[f"threshold, {panel.threshold:,.6g}"] = line
    _limit_height(plot, groups)
    name = "Evaluation return" if panel.metric == RETURN else panel.metric
    plot.set(title=panel.title, xlabel=AXES[axis], ylabel=appearance.y_label or name)
    right = max(plot.dataLim.x1, 1)
    plot.set_xlim(-0.02 * right, 1.04 * right)  # so that no marker is cut
    if axis == "env_steps":
        plot.xaxis.set_major_formatter(EngFormatter(sep=""))
    plot.grid(alpha=0.25)
    plot.spines[["top", "right"]].set_visible(False)
    return legend


def _draw_seeds(plot: Any, runs: list[Run], axis: str, colour: str, lower_is_better: bool) -> None:
    """An explosion has no value, so it is marked on the worse edge."""
    edge = plot.get_xaxis_transform()
    for run in runs:
        size = 4 if len(run.values) < 15 else 0  # many dots would hide the mean
        plot.plot(run.curve[axis], run.values, ".-", color=colour, alpha=0.4, lw=0.7, ms=size)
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
    return f"{label} ({count})"


def _limit_height(plot: Any, groups: Groups) -> None:
    """A wide band runs off the figure, and does not flatten the curves."""
    values = np.concatenate([run.values for runs in groups.values() for run in runs])
    if len(values) and (margin := BAND_MARGIN * np.ptp(values)) > 0:
        low, high = plot.get_ylim()
        plot.set_ylim(max(low, values.min() - margin), min(high, values.max() + margin))


def _draw_legend(figure: Any, entries: dict[str, Any], points: int) -> float:
    """Below the panels, in as many columns as fit. Returns its height in inches."""
    characters = int(figure.get_figwidth() * 72 / (CHARACTER_WIDTH * points))
    texts = [textwrap.fill(text, max(10, characters - HANDLE_WIDTH)) for text in entries]
    longest = max(len(line) for text in texts for line in text.split("\n"))
    legend = figure.legend(
        entries.values(),
        ["."] * len(entries),
        frameon=False,
        fontsize=points,
        loc="outside lower center",
        ncols=max(1, characters // (longest + HANDLE_WIDTH)),
    )
    for entry, text in zip(legend.get_texts(), texts):  # or one that starts with _ is left out
        entry.set_text(text)
    return legend.get_window_extent().height / figure.dpi
