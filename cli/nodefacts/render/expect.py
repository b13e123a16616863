"""An expectation as a file to edit."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from nodefacts_core.base.text import printable

_REMARKS = {
    "selector": "as `kubectl -l` takes it",
    "memoryGiB": "what the kernel sees, which is a little less than is fitted",
    "nvlinks": "up on each GPU",
    "oneClique": "the trays of a rack share one NVLink clique",
    "addresses": "to name a missing GPU",
    "rate": "Gb/s",
    "adapters": "to name a dead port",
}


def as_file(source: str, entry: Mapping[str, Any]) -> str:
    selector, *rest = _item(entry, "  ")
    lines = [
        f"# Made from {printable(source)}. Delete a line to leave that unchecked.",
        "# Where several models or versions will do, list them as [a, b].",
        "expect:",
        selector,
    ]
    if "nodes" not in entry:
        lines.append("    # nodes: 18  # if there should be so many")
    return "\n".join([*lines, *rest, ""])


def _item(entry: Mapping[str, Any], indent: str) -> Iterator[str]:
    for number, (key, value) in enumerate(entry.items()):
        start = f"{indent}{' ' if number else '-'} {key}:"
        if key in ("gpus", "ports"):
            yield start
            for kind in value:
                yield from _item(kind, f"{indent}    ")
        else:
            remark = f"  # {_REMARKS[key]}" if key in _REMARKS else ""
            yield f"{start} {_value(value)}{remark}"


def _value(value: object) -> str:
    """Text is always quoted, since Helm would read a version or a PCI address as a number."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {number}" for key, number in value.items()) + "}"
    return json.dumps(value)
