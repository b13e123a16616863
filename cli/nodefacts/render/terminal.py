"""Results on stdout: tables that fit a terminal, whole lines in a pipe, or JSON or YAML."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec
import yaml
from rich.console import Console
from rich.padding import Padding
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from nodefacts_core.base.text import printable

Cell = str | Text

# In a pipe nothing is wrapped, so that grep sees whole lines.
_UNLIMITED = 100_000
# The spaces between two columns.
_GAP = 2


def is_narrow() -> bool:
    """Says whether lines are wrapped to fit."""
    return sys.stdout.isatty() or "COLUMNS" in os.environ


def _console() -> Console:
    width = None if is_narrow() else _UNLIMITED
    return Console(width=width, markup=False, emoji=False, highlight=False)


def width() -> int:
    return _console().width


def styled(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def _print(thing: Any, indent: int) -> None:
    _print_trimmed(_console(), Padding(thing, (0, 0, 0, indent), expand=False), crop=True)


def _print_trimmed(console: Console, thing: Any, crop: bool) -> None:
    with console.capture() as captured:
        console.print(thing, crop=crop)
    print("\n".join(line.rstrip(" ") for line in captured.get().splitlines()), flush=True)


def say(text: str = "", style: str = "", indent: int = 0) -> None:
    _print(styled(text, style), indent)


def heading(text: str, first: bool = False) -> None:
    if not first:
        print()
    say(text, "bold")


def table(
    headers: Sequence[str], rows: Iterable[Sequence[Cell]], indent: int = 0, whole: int = 0
) -> None:
    """The first `whole` columns are not wrapped unless they alone would fill the line."""
    cells = [[cell if isinstance(cell, Text) else styled(cell) for cell in row] for row in rows]
    if not cells:
        return
    titles = [Text(title, "bold") for title in headers]
    lines = [titles, *cells] if titles else cells
    widths = [max(cell.cell_len for cell in column) for column in zip(*lines, strict=True)]
    if indent + sum(widths) + _GAP * (len(widths) - 1) <= width():
        _print_unwrapped(lines, widths, indent)
        return
    grid = Table(box=None, pad_edge=False, show_header=bool(headers), header_style="bold")
    columns = list(zip(*cells, strict=True))
    room = width() - indent - 12 * (len(columns) - whole)
    for index, column in enumerate(columns):
        room -= max(map(len, column)) + _GAP
        keep = index < whole and room >= 0
        grid.add_column(headers[index] if headers else "", overflow="fold", no_wrap=keep)
    for row in cells:
        grid.add_row(*row)
    _print(grid, indent)


def _print_unwrapped(lines: Sequence[Sequence[Text]], widths: Sequence[int], indent: int) -> None:
    """rich's own layout takes a second for each 2,000 rows, and a table that fits needs none."""
    console, segments = _console(), []
    for line in lines:
        segments.append(Segment(" " * indent))
        for cell, room in zip(line, widths, strict=True):
            style = console.get_style(cell.style, default="none")
            segments += Segment.apply_style(cell.render(console), style)
            padding = room - cell.cell_len + _GAP
            segments.append(Segment(" " * padding))
        segments.append(Segment.line())
    _print_trimmed(console, Segments(segments), crop=False)


def print_warnings(title: str, warnings: Sequence[str], first: bool = False) -> None:
    if warnings:
        heading(title, first)
        table((), [(styled("!", "yellow"), text) for text in warnings], 2, whole=1)


def show(output: str, data: Any, as_table: Callable[[], None]) -> None:
    if output == "json":
        print(json.dumps(msgspec.to_builtins(data), indent=2))
    elif output == "yaml":
        plain = msgspec.json.decode(msgspec.json.encode(data))
        print(yaml.dump(plain, Dumper=_QuotingDumper, sort_keys=False, width=_UNLIMITED), end="")
    else:
        as_table()


class _QuotingDumper(yaml.CSafeDumper):
    """Quotes all that starts with a digit, since Go's YAML takes `08` and `1e3` for numbers."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        risky = text[:1].isdigit() or text.lower() in ("y", "n")
        return self.represent_scalar("tag:yaml.org,2002:str", text, '"' if risky else None)


_QuotingDumper.add_representer(str, _QuotingDumper.represent_text)
