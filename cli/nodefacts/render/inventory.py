"""The fleet's GPU models, nodes, GPUs or NICs, in each format."""

import json
import logging
from collections.abc import Sequence
from itertools import zip_longest

from nodefacts.render.rows import Rows, aligned, print_csv
from nodefacts_core.base.text import count, printable, some
from nodefacts_core.fleet.inventory import NONE, OLD

log = logging.getLogger(__name__)


def print_inventory(rows: Rows, columns: Sequence[str], shown: int, output: str) -> None:
    """Only the first `shown` of the columns are printed."""
    node, report = columns.index("node"), columns.index("report")
    marks = ["  (not reported)" if row[report] == NONE else "" for row in rows]
    print_rows(columns[:shown], [row[:shown] for row in rows], output, marks)
    for state, words in (
        (NONE, "not reported"),
        (OLD, "no agent connected, so the facts may be old"),
    ):
        if names := list(dict.fromkeys(row[node] for row in rows if row[report] == state)):
            log.warning("%s: %s (%s)", count(len(names), "node"), words, some(names))


def print_rows(headers: Sequence[str], rows: Rows, output: str, marks: Sequence[str] = ()) -> None:
    """In a table, each row ends in its mark."""
    if output == "csv":
        print_csv(headers, rows)
    elif output == "json":
        lines = ",\n".join(f"  {json.dumps(dict(zip(headers, row, strict=True)))}" for row in rows)
        print(f"[\n{lines}\n]" if lines else "[]")
    elif output == "yaml":
        print("\n".join(_yaml_item(headers, row) for row in rows) or "[]")
    else:
        _print_table(headers, rows, marks)


def _yaml_item(headers: Sequence[str], row: Sequence[str]) -> str:
    """Every value is in double quotes, so that no reader takes a version for a number."""
    values = (json.dumps(printable(cell), ensure_ascii=False) for cell in row)
    return "- " + "\n  ".join(
        f"{name}: {value}" for name, value in zip(headers, values, strict=True)
    )


def _print_table(headers: Sequence[str], rows: Rows, marks: Sequence[str]) -> None:
    if not rows:
        print("Nothing matches.")
        return
    lines = zip_longest(aligned(headers, rows), ["", *marks], fillvalue="")
    print("\n".join(line + mark for line, mark in lines))
