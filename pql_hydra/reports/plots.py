"""Learning curves as PNG."""

from __future__ import annotations

import io
import textwrap
import warnings

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from pql_hydra.reports.study import Run, band

AXES = {"env_steps": "Environment steps", "seconds": "Training wall-clock (s)"}
STYLES = ("-", "--", ":", "-.")


def learning_curves(title: str, groups: dict[str, list[Run]], axis: str) -> bytes:
    """Each group's mean, a band from its lowest seed to its highest, and each seed faintly."""
    # Labels are the user's text, in which $ starts no formula.
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the page's own text has them
        figure = Figure(figsize=(6.4, 4.0), dpi=110)
        plot = figure.subplots()
        for index, (label, members) in enumerate(groups.items()):
            runs = [run for run in members if len(run.returns)]
            if not runs:
                continue
            colour, style = f"C{index % 10}", STYLES[index // 10 % len(STYLES)]
            for run in runs:
                plot.plot(run.curve[axis], run.returns, ".-", color=colour, alpha=0.3, lw=0.7, ms=3)
            points, returns = band(runs, axis)
            count = f"{len(runs)} run{'s' if len(runs) > 1 else ''}"
            text = textwrap.fill(f"{label} ({count})", 90)
            plot.plot(points, returns.mean(0), style, color=colour, lw=2, label=text)
            plot.fill_between(
                points, returns.min(0), returns.max(0), color=colour, alpha=0.15, lw=0
            )
        plot.set(title=title, xlabel=AXES[axis], ylabel="Evaluation return")
        plot.set_xlim(left=0)
        if axis == "env_steps":
            plot.xaxis.set_major_formatter(EngFormatter(sep=""))
        plot.grid(alpha=0.25)
        plot.spines[["top", "right"]].set_visible(False)
        plot.legend(frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(0, -0.16))
        image = io.BytesIO()
        figure.savefig(image, format="png", bbox_inches="tight")
    return image.getvalue()
