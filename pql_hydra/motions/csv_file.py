"""A clip as a table: the root's position and quaternion, then the joints' angles."""

from __future__ import annotations

import csv
import math
import re
from pathlib import Path
from typing import List, Tuple

import charset_normalizer
import numpy as np

from pql_hydra.errors import InputError
from pql_hydra.motions.clip import MAX_FRAMES, Clip, require_within_limits
from pql_hydra.robot_models.xml_text import ENCODINGS

Row = Tuple[int, List[str]]  # a line's number, and its cells
ROOT_COLUMNS = 7
SEPARATORS = ";\t|,"  # with any of the others, a comma is a decimal one
COUNTER = re.compile(r"|frames?(\W?(id|index|number)|_\w+)?|index|step|unnamed: ?0", re.IGNORECASE)
TIME = re.compile(r"(t|time|timestamp|seconds)([ _]*[(\[]?s(ec)?[)\]]?)?", re.IGNORECASE)
SPREADSHEET_ERROR = re.compile(r"\s*#(N/A|[A-Z/0]+[!?])")  # such as #DIV/0!
MISSING = re.compile(r"#?n/?a|null|none|<na>", re.IGNORECASE)
MOST_HEADER_LINES = 100


def read_csv(file: Path) -> Clip:
    match = charset_normalizer.from_bytes(file.read_bytes(), threshold=1, cp_isolation=ENCODINGS)
    lines = str(match.best() or "").splitlines()
    header, rows = _header_and_rows(_rows(lines))
    if not (header and _counts_frames(header[0])):
        _require_no_empty_frame(lines, rows)
    table = np.array([_numbers(row, len(rows[0][1])) for row in rows])
    if len(table) > 1 and np.array_equal(table[0], np.arange(table.shape[1])):
        table = table[1:]  # pandas' header for columns with no names
    require_within_limits(frames=len(table))
    fps = None
    while header and _counts_frames(header[0]):
        if TIME.fullmatch(header[0]):
            fps = _rate(header[0], table[:, 0])
        else:
            _require_every_frame(table[:, 0])
        header, table = header[1:], table[:, 1:]
    if table.shape[1] <= ROOT_COLUMNS:
        raise InputError(
            f"it has {table.shape[1]} columns. A frame is 3 of position, 4 of quaternion (xyzw), "
            "and then the joints' angles."
        )
    order = _axes(header[3:ROOT_COLUMNS]) if header else ""
    position, quaternion, angles = np.split(table, [3, ROOT_COLUMNS], axis=1)
    names = header[ROOT_COLUMNS:] if header else None
    if header and sorted(axes := _axes(header[:3])) == list("xyz"):
        position = position[:, [axes.index(axis) for axis in "xyz"]]
    return Clip(position, quaternion, "wxyz" if order == "wxyz" else "xyzw", angles, names, fps)


def _rows(texts: list[str]) -> list[Row]:
    """Less blank lines, and the empty cells that a spreadsheet leaves at a row's end."""
    numbered = enumerate(texts, 1)
    lines = [(number, x) for number, x in numbered if re.search(r'[^\s,;|"\x1a]', x)]
    if len(lines) > MAX_FRAMES + MOST_HEADER_LINES:
        require_within_limits(frames=len(lines))
    sample = lines[len(lines) // 2][1] if lines else ""
    separator = next((x for x in SEPARATORS if x in sample), " ")
    if separator == "," and re.fullmatch(
        r"\s*[^\s,]+(,[^\s,]+)?( +[^\s,]+(,[^\s,]+)?)+\s*", sample
    ):
        separator = " "
    rows: list[Row] = []
    for number, line in lines:
        is_comment = line.lstrip().startswith("#") and not SPREADSHEET_ERROR.match(line)
        text = line.lstrip("# " if is_comment else " ")
        try:
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"line {number} is not a row of a table ({error}).") from None
        while cells and not cells[-1].strip():
            cells.pop()
        # NumPy writes a header as a comment.
        if cells and not (is_comment and (_is_frame(cells) or (rows and _is_frame(rows[-1][1])))):
            rows.append((number, [cell.strip() for cell in cells]))
    return rows


def _header_and_rows(rows: list[Row]) -> tuple[list[str] | None, list[Row]]:
    """Titles may come before the header, which is the first line as wide as the frames."""
    first = next((index for index, (_, cells) in enumerate(rows) if _is_frame(cells)), None)
    if first is None:
        raise InputError("it has no rows of numbers.")
    width = len(rows[first][1])
    wide = [(number, cells) for number, cells in rows[:first] if len(cells) > ROOT_COLUMNS]
    if wide and len(wide[0][1]) != width:
        raise InputError(
            f"the header on line {wide[0][0]} has {len(wide[0][1])} columns, and line "
            f"{rows[first][0]} has {width}."
        )
    return (wide[0][1] if wide else None), rows[first:]


def _is_frame(cells: list[str]) -> bool:
    values = [cell for cell in cells if _number(cell) is not None or MISSING.fullmatch(cell)]
    return len(cells) > 2 and 2 * len(values) > len(cells)


def _number(cell: str) -> float | None:
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None


def _numbers(row: Row, width: int) -> list[float]:
    line, cells = row
    values = []
    for column, cell in enumerate(cells, 1):
        value = _number(cell)
        if value is None or not math.isfinite(value):
            found = repr(cell[:40]) if cell else "empty"
            raise InputError(f"line {line}, column {column} is {found}, not a finite number.")
        values.append(value)
    if len(values) != width:
        raise InputError(f"line {line} has {len(values)} columns, and the first frame {width}.")
    return values


def _rate(name: str, times: np.ndarray) -> float | None:
    """Times may be rounded, but no frame may be missing."""
    if len(times) < 2:
        return None
    gap = (times[-1] - times[0]) / (len(times) - 1)
    if not 1e-4 <= gap <= 1 or abs(np.diff(times) - gap).max() > 0.5 * gap:
        raise InputError(f"its column {name} is not seconds that rise in even steps.")
    return float(1 / gap)


def _counts_frames(name: str) -> bool:
    return bool(COUNTER.fullmatch(name) or TIME.fullmatch(name))


def _require_no_empty_frame(lines: list[str], rows: list[Row]) -> None:
    """pandas writes a frame of NaNs as a spreadsheet writes a blank row."""
    for number in range(rows[0][0], rows[-1][0]):
        line = lines[number - 1]
        if not line.strip(f'{SEPARATORS}" ') and sum(map(line.count, SEPARATORS)) > ROOT_COLUMNS:
            raise InputError(
                f"line {number} has only empty cells, so a frame may be missing. Fill it in, or "
                "delete it if it is a blank row."
            )


def _require_every_frame(numbers: np.ndarray) -> None:
    gaps = np.diff(numbers)
    if len(gaps) and len(uneven := np.flatnonzero(gaps != np.median(gaps))):
        before, after = numbers[uneven[0] : uneven[0] + 2]
        raise InputError(f"its frames go from {before:g} to {after:g}, and must be evenly spaced.")


def _axes(names: list[str]) -> str:
    return "".join(name.lower().rstrip(")] ")[-1:] for name in names)
