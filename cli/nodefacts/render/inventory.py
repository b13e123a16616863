"""Rows of text, tens of thousands of them, which is too many for the usual tables."""

import csv
import json
import logging
import sys
from collections.abc import Sequence

from nodefacts_core.base.text import count, printable, some
from nodefacts_core.fleet.inventory import NONE, OLD

log = logging.getLogger(__name__)

Rows = Sequence[Sequence[str]]
# A spreadsheet runs a cell that starts with one of these.
_FORMULA = ("=", "+", "-", "@")


def print_inventory(rows: Rows, columns: Sequence[str], shown: int, output: str) -> None:
    """Only the first `shown` of the columns are printed."""
    node, report = columns.index("node"), columns.index("report")
    headers, cells = columns[:shown], [row[:shown] for row in rows]
    if output == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(headers)
        writer.writerows([_inert(cell) for cell in row] for row in cells)
    elif output == "json":
        lines = ",\n".join(f"  {json.dumps(dict(zip(headers, row, strict=True)))}" for row in cells)
        print(f"[\n{lines}\n]" if lines else "[]")
    elif output == "yaml":
        print("\n".join(_yaml_item(headers, row) for row in cells) or "[]")
    else:
        _print_table(headers, cells, [row[report] == NONE for row in rows])
    for state, words in (
        (NONE, "not reported"),
        (OLD, "no agent connected, so the facts may be old"),
    ):
        if names := list(dict.fromkeys(row[node] for row in rows if row[report] == state)):
            log.warning("%s: %s (%s)", count(len(names), "node"), words, some(names))


def _inert(cell: str) -> str:
    text = printable(cell)
    return f"'{text}" if text.lstrip().startswith(_FORMULA) else text


def _yaml_item(headers: Sequence[str], row: Sequence[str]) -> str:
    """Every value is in double quotes, so that no reader takes a version for a number."""
    values = (json.dumps(printable(cell), ensure_ascii=False) for cell in row)
    return "- " + "\n  ".join(
        f"{name}: {value}" for name, value in zip(headers, values, strict=True)
    )


def _print_table(headers: Sequence[str], rows: Rows, unreported: Sequence[bool]) -> None:
    if not rows:
        print("Nothing matches.")
        return
    lines = [[name.upper() for name in headers]]
    lines += ([printable(cell) or "-" for cell in row] for row in rows)
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    layout = "  ".join(f"{{:{width}}}" for width in widths)
    marks = ["", *("  (not reported)" if is_unreported else "" for is_unreported in unreported)]
    pairs = zip(lines, marks, strict=True)
    print("\n".join(layout.format(*line).rstrip() + mark for line, mark in pairs))
