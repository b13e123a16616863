"""The fleet's nodes, GPUs or NICs, in each format."""

import json
import logging
from collections.abc import Sequence

from nodefacts.render.rows import Rows, aligned, print_csv
from nodefacts_core.base.text import count, printable, some
from nodefacts_core.fleet.inventory import NONE, OLD

log = logging.getLogger(__name__)


def print_inventory(rows: Rows, columns: Sequence[str], shown: int, output: str) -> None:
    """Only the first `shown` of the columns are printed."""
    node, report = columns.index("node"), columns.index("report")
    headers, cells = columns[:shown], [row[:shown] for row in rows]
    if output == "csv":
        print_csv(headers, cells)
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
    marks = ["", *("  (not reported)" if is_unreported else "" for is_unreported in unreported)]
    print("\n".join(line + mark for line, mark in zip(aligned(headers, rows), marks, strict=True)))
