"""report.html, which loads nothing from elsewhere. Users' text stays text."""

from __future__ import annotations

import base64
from html import escape
from typing import List

from pql_hydra.reports.tables import html_table

Table = List[List[str]]
HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>pql_hydra report</title>
<style>
body { font: 15px/1.45 system-ui, sans-serif; max-width: 76rem; margin: auto; padding: .5rem 1rem }
h1 { font-size: 1rem; color: #555; margin: .3rem 0 }
h2 { margin: .4rem 0 }
p { margin: .5rem 0 }
img { width: 37rem; max-width: 100%; vertical-align: top }
.overview img { width: 100% }
section { margin-bottom: 2rem }
table { border-collapse: collapse; margin: .6rem 0; display: block; overflow-x: auto }
th, td { padding: .25rem .7rem; border-bottom: 1px solid #ddd; text-align: right }
td { font-variant-numeric: tabular-nums }
.results td + td { white-space: nowrap }
th:first-child, td:first-child, .runs th, .runs td { text-align: left }
.verdict { padding: .5rem .7rem; background: #eef3f9; border-left: 4px solid #1f77b4 }
.left-out { max-height: 10rem; overflow-y: auto; background: #fdf3e7; overflow-wrap: anywhere }
.note { color: #555; font-size: .9rem }
</style>
<h1>pql_hydra report</h1>
"""
HOW_TO_READ = """<p class="note">Thin lines and small dots are single seeds. A thick line is a
group's mean, and a large marker is its mean at the end. From three seeds on, bands and bars are 95%
Student-t intervals of that mean. Wall-clock includes evaluation, and leaves out start-up and
compile time.</p>"""


def document(left_out: Table, sections: list[str]) -> str:
    notice = f'<div class="left-out">{html_table(left_out)}</div>' if len(left_out) > 1 else ""
    return "\n".join([HEAD, notice, *sections, "</html>\n"])


def section(
    task: str,
    verdict: str,
    results: Table,
    note: str,
    pictures: dict[str, bytes],
    terms: Table,
    runs: Table,
) -> str:
    """One task's part. `pictures` holds PNG files, by their descriptions."""
    parts = [f"<section><h2>{escape(task)}</h2>"]
    if verdict:
        parts.append(f'<p class="verdict">{escape(verdict)}</p>')
    parts.append(f'<div class="results">{html_table(results)}</div>')
    parts.append(f'<p class="note">{escape(note)}</p>')
    parts += [*_images(pictures), HOW_TO_READ]
    if len(terms) > 1:
        parts.append(html_table(terms))
    parts.append(f'<details class="runs" open><summary>Runs</summary>{html_table(runs)}</details>')
    return "\n".join([*parts, "</section>"])


def overview(results: Table, pictures: dict[str, bytes]) -> str:
    """The part that has all the tasks."""
    table = f'<div class="results">{html_table(results)}</div>'
    parts = ['<section class="overview"><h2>All tasks</h2>', table, *_images(pictures)]
    return "\n".join([*parts, "</section>"])


def _images(pictures: dict[str, bytes]) -> list[str]:
    start = "data:image/png;base64,"
    return [
        f'<img alt="{escape(description)}" src="{start}{base64.b64encode(image).decode()}">'
        for description, image in pictures.items()
    ]
