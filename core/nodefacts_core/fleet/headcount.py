"""How many nodes each entry of `expect` matches, against how many it should."""

import re
from collections.abc import Mapping, Sequence, Set
from typing import TypedDict

from nodefacts_core.base.text import count, some
from nodefacts_core.health.expectation import Expectations

_NUMBERED = re.compile(r"(?P<start>.*?)(?P<number>[0-9]{1,9})(?P<end>[^0-9]*)")


class GroupLine(TypedDict):
    selector: str
    nodes: int
    # It is None where the entry states no number.
    expectedNodes: int | None
    # While nodes are missing: the names that the numbering of the others leaves out.
    skippedNames: list[str]


def headcount(
    expectations: Expectations,
    labels: Mapping[str, Mapping[str, str]],
    chosen: Set[str] | None = None,
) -> list[GroupLine]:
    """Returns a line for each entry, or for each that matches one of the chosen nodes.

    `labels` are those of every node, by its name, since a group is always counted whole.
    """
    if not expectations.entries:
        return []
    members: list[list[str]] = [[] for _ in expectations.entries]
    for name in labels:
        for number in expectations.matching(labels[name]):
            members[number].append(name)
    return [
        {
            "selector": entry.selector_text,
            "nodes": len(names),
            "expectedNodes": entry.nodes,
            "skippedNames": _skipped(names, (entry.nodes or 0) - len(names)),
        }
        for entry, names in zip(expectations.entries, members, strict=True)
        if chosen is None or not chosen.isdisjoint(names)
    ]


def _skipped(names: Sequence[str], missing: int) -> list[str]:
    """Names that are not numbered in one row, as in a cloud, show nothing."""
    parts = [found for name in names if (found := _NUMBERED.fullmatch(name))] if missing > 0 else []
    if len(parts) < len(names) or len({(one["start"], one["end"]) for one in parts}) != 1:
        return []
    numbers = {int(one["number"]) for one in parts}
    row = range(min(numbers), max(numbers) + 1)
    if len(row) - len(numbers) > min(missing, len(names)):
        return []
    first, digits = parts[0], min(len(one["number"]) for one in parts)
    return [f"{first['start']}{n:0{digits}}{first['end']}" for n in row if n not in numbers]


def title_of(group: GroupLine) -> str:
    return group["selector"] or "the cluster"


def miscount(group: GroupLine) -> str:
    """Says how the number of nodes is wrong and what to do, if it is."""
    nodes, expected = group["nodes"], group["expectedNodes"]
    if expected is None or nodes == expected:
        return ""
    has = f"{title_of(group)} has {count(nodes, 'node')}, and should have {expected:,}"
    if nodes > expected:
        return f"{has}; correct the Nodes' labels, or `nodes` in `expect`"
    skipped = f" (the names skip {some(group['skippedNames'])})" if group["skippedNames"] else ""
    return (
        f"{has}{skipped}; check that the missing nodes have booted, have joined the cluster and "
        "have the label"
    )


def matches_nothing(group: GroupLine) -> bool:
    """An entry that states its number of nodes is left to `miscount`."""
    return not group["nodes"] and group["expectedNodes"] is None
