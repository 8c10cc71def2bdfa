"""The text and the tables of `play`, as HTML."""

from __future__ import annotations

from html import escape
from typing import Sequence

from pql_hydra.tasks.legged import events, rewards
from pql_hydra.tasks.robot import events as robot_events
from pql_hydra.tasks.terms import Curriculum, Event, Metric, Reward, Termination
from pql_hydra.viewer.session import EXPLODED, Session

STYLE = """<style>
.readings {font-size: 12px; line-height: 1.4; padding: 0 12px; overflow-wrap: anywhere}
.readings table {width: 100%; margin: 6px 0; border-collapse: collapse; table-layout: fixed}
.readings th {border-bottom: 1px solid #8886}
.readings td, .readings th {padding: 0; text-align: right; font-variant-numeric: tabular-nums}
.readings tr > :first-child {text-align: left}
.readings .terms tr > :first-child {width: 74%}
.readings .motion tr > :first-child {width: 40%}
.readings .about {table-layout: auto}
.readings .about tr > :first-child {white-space: nowrap}
.readings .failure {color: #e03131; font-weight: bold}
</style>"""
GROUPS = {
    Reward: "Weighted rewards",
    Metric: "Metrics",
    Termination: "Terminations",
    Event: "Randomisation, events",
    Curriculum: "Curriculum",
}
UNITS = {
    rewards.tracking_error: "m/s",
    rewards.turning_error: "rad/s",
    rewards.rocking_speed: "rad/s",
    robot_events.masses: "\N{MULTIPLICATION SIGN} the model's",
    robot_events.gains: "\N{MULTIPLICATION SIGN} the model's",
    events.centre_of_mass: "m",
    robot_events.delay: "s",
}
Rows = Sequence[Sequence[str]]


def status_html(session: Session, label: str) -> str:
    """What is being shown, how its episodes go, and how it follows its command."""
    about = [["task", label], ["policy", session.policy]]
    if session.checkpoint is not None:
        about.insert(1, ["run", session.run_name])
    now = [["step", str(session.steps)], ["return", f"{session.total:.1f}"]]
    tables = [_table(["Showing"], about, "about"), _table(["This episode"], now), _last(session)]
    if session.takes_commands:
        tables.append(_motion(session))
    return _panel(tables)


def terms_html(session: Session) -> str:
    """The last step's reward, and what the task logged, by the kind of term."""
    groups: dict[str, list[list[str]]] = {heading: [] for heading in (*GROUPS.values(), "Logged")}
    for name, value in session.terms.items():
        term = session.definitions.get(name)
        heading = next((x for kind, x in GROUPS.items() if isinstance(term, kind)), "Logged")
        function = term.function if term and not isinstance(term, Reward) else None  # unweighted
        units = [unit for known, unit in UNITS.items() if known is function]
        groups[heading].append([", ".join([name, *units]), f"{value:.3f}"])
    reward = "none" if session.reward is None else f"{session.reward:.3f}"
    tables = [_table([heading], rows, "terms") for heading, rows in groups.items() if rows]
    return _panel([_table(["This step"], [["reward", reward]], "terms"), *tables])


def legend_html(entries: Sequence[tuple[Sequence[float], str]]) -> str:
    """Each entry is a colour, as RGB from 0 to 1, and what it stands for."""
    lines = []
    for colour, meaning in entries:
        rgb = " ".join(f"{x:.0%}" for x in colour[:3])
        lines.append(f'<div><span style="color: rgb({rgb})">&#9632;</span> {escape(meaning)}</div>')
    return _panel(lines)


def _last(session: Session) -> str:
    last = session.last_episode
    if last is None:
        return _table(["Last episode"], [["ending", "none yet"]])
    length = f"{last.steps:,} steps"
    if control_dt := session.env.spec.facts.get("control_dt"):  # `env.dt` may be a guess
        length += f", {last.steps * control_dt:.2f} s"
    rows = [["ending", last.ending], ["length", length], ["its return", f"{last.total:.1f}"]]
    if last.ending == EXPLODED:
        return _table(["Last episode: failed"], rows, "failure")
    return _table(["Last episode"], rows)


def _motion(session: Session) -> str:
    task = session.task
    vectors = {
        "command": task.command[0].tolist(),
        "velocity": [*task.velocity[0, :2].tolist(), float(task.spin[0, 2])],
    }
    rows = [[name, *(f"{x:.2f}" for x in vector)] for name, vector in vectors.items()]
    rows.insert(0, ["", "m/s", "m/s", "rad/s"])
    position = ["position, m", *(f"{x:.2f}" for x in session.physics.qpos[0, :2].tolist())]
    in_own_frame = _table(["Robot's frame", "forward", "left", "turn"], rows, "motion")
    return in_own_frame + _table(["World frame", "x", "y"], [position], "motion")


def _table(headings: Sequence[str], rows: Rows, kind: str = "") -> str:
    padded = [*headings, *[""] * (len(rows[0]) - len(headings))]
    lines = ["".join(f"<th>{escape(heading)}</th>" for heading in padded)]
    lines += ["".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows]
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f'<table class="{kind}">{body}</table>'


def _panel(parts: Sequence[str]) -> str:
    return f'<div class="readings">{"".join(parts)}</div>'
