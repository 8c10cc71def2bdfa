"""A header and rows, in each form. In all of them, users' text stays text."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from typing import Any, Sequence

from tabulate import tabulate

# The accents, letters and symbols that need no package.
PLAIN_LATEX = re.compile(
    r"\{?\\(?:[`'^\"~=.cvuHr]\{?\\?[A-Za-z]\}?|ss|[oOlL]|ae|AE|oe|OE|aa|AA|text(?:times|e[nm]dash|degree)"
    r"|ensuremath\{\\(?:pm|alpha|beta|gamma|delta|lambda|mu|pi|sigma|tau|theta)\})\}?"
)
NUMBER = re.compile(r"-?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
# A hyphen that starts a number or its exponent, unlike those of Hopper-v5 and run-2.
MINUS = re.compile(r"(?<![\w-])-(?=\.?\d)|(?<=\de)-(?=\d)")


def html_table(rows: list[list[str]]) -> str:
    return tabulate(rows, "firstrow", "html", stralign=None, disable_numparse=True)


def text_table(rows: list[list[str]]) -> str:
    printable = [[cell if cell.isprintable() else repr(cell) for cell in row] for row in rows]
    return tabulate(printable, tablefmt="plain", disable_numparse=True)


def csv_table(rows: Sequence[Sequence[Any]]) -> str:
    """Numbers keep every digit. Text that a spreadsheet would run gets an apostrophe."""

    def inert(cell: Any) -> Any:
        is_text = isinstance(cell, str) and not NUMBER.fullmatch(cell)
        return f"'{cell}" if is_text and re.match(r"\s*[=+@-]|[\t\r]", cell) else cell

    text = io.StringIO()
    csv.writer(text).writerows([inert(cell) for cell in row] for row in rows)
    return text.getvalue()


def latex_table(rows: list[list[str]]) -> str:
    """A `tabular` for `\\input`."""
    from pylatexenc.latexencode import unicode_to_latex

    def letter(char: str) -> str:
        code = unicode_to_latex(char, unknown_char_policy="keep", unknown_char_warning=False)
        if char.isascii() and char.isprintable():
            return {"|": r"\textbar{}", "-": "-{}"}.get(char, code)
        return code if PLAIN_LATEX.fullmatch(code) else f"(U+{ord(char):04X})"

    def cell(text: str) -> str:
        pieces = MINUS.split(unicodedata.normalize("NFC", " ".join(text.split())))
        return "{" + "$-$".join("".join(map(letter, piece)) for piece in pieces) + "}"

    cells = [[cell(text) for text in row] for row in rows]
    align = ["left"] + ["right"] * (len(rows[0]) - 1)
    return tabulate(cells, "firstrow", "latex_raw", colalign=align, disable_numparse=True) + "\n"
