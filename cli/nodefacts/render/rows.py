"""Rows of text, tens of thousands of them, which is too many for the usual tables."""

import csv
import sys
from collections.abc import Iterable, Sequence

from nodefacts_core.base.text import printable

Rows = Sequence[Sequence[str]]
# A spreadsheet runs a cell that starts with one of these.
_FORMULA = ("=", "+", "-", "@")


def print_csv(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(headers)
    writer.writerows([_inert(cell) for cell in row] for row in rows)


def _inert(cell: str) -> str:
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(_FORMULA) else text


def aligned(headers: Sequence[str], rows: Rows) -> list[str]:
    """Returns the lines of a table that is never wrapped, with its headers first."""
    lines = [[name.upper() for name in headers]]
    lines += ([printable(cell) or "-" for cell in row] for row in rows)
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    layout = "  ".join(f"{{:{width}}}" for width in widths)
    return [layout.format(*line).rstrip() for line in lines]
