"""The nodes that differ: from the others of their class, or from what is expected."""

from collections.abc import Iterable, Sequence

from nodefacts.render.terminal import Cell, heading, say, styled, table
from nodefacts_core.base.tallies import group_by, lists_by_key
from nodefacts_core.base.text import count, some
from nodefacts_core.fleet.headcount import matches_nothing, miscount, title_of
from nodefacts_core.fleet.inspection import (
    InspectionView,
    Unmet,
    has_findings,
    nodes_with_findings,
    why_unchecked,
)
from nodefacts_core.fleet.outliers import FEWEST_PEERS, OutliersView, Split, what_it_has
from nodefacts_core.health.differences import in_words

_STYLES = {"fail": "red", "warn": "yellow"}
_MOST_ROWS, _MOST_NAMES, _NAMES_A_LINE = 200, 36, 2


def print_outliers(view: OutliersView) -> None:
    for index, node_class in enumerate(view["makes"]):
        name = node_class["make"]
        heading(f"{name}: {count(node_class['nodes'], 'node')}", first=not index)
        rows = [
            (
                one["node"],
                one["trait"],
                what_it_has(one),
                f"{one['usual']} ({count(one['nodesWithUsual'], 'node')})",
            )
            for one in view["outliers"]
            if one["make"] == name
        ]
        splits = [_split(split) for split in view["splits"] if split["make"] == name]
        table(("NODE", "DIFFERS IN", "HAS", "USUAL"), rows, 2, whole=2)
        for line in splits:
            say(line, indent=2)
        if not node_class["judged"]:
            rest = " on anything else" if rows else ""
            say(
                f"No verdict{rest}: finding an outlier takes at least {FEWEST_PEERS} nodes of one "
                "class.",
                indent=2,
            )
        elif not rows and not splits:
            say("All alike.", indent=2)
    if view["makes"]:
        say()
    odd = {one["node"] for one in view["outliers"]}
    total = sum(node_class["nodes"] for node_class in view["makes"])
    say(f"{count(len(odd), 'outlier')} among {count(total, 'node')}.")
    if not all(node_class["judged"] for node_class in view["makes"]):
        say("To compare any number of nodes with a good one, use --expect.", "dim")
    if unreported := view["unreported"]:
        say(
            "These nodes are not compared, since their agents have not reported: "
            f"{some(unreported)}."
        )


def _split(split: Split) -> str:
    usual, *others = split["values"]
    shares = [f"{usual['value']} on {usual['nodes']:,}"]
    shares += [f"{one['value']} on {one['nodes']:,} ({some(one['names'])})" for one in others]
    return f"Split in {split['trait']}: {'; '.join(shares[:6])}{'; ...' if len(shares) > 6 else ''}"


def print_inspection(view: InspectionView) -> None:
    by_selector = group_by(view["outliers"], lambda one: one["selector"])
    for index, group in enumerate(view["groups"]):
        heading(f"{title_of(group)}: {count(group['nodes'], 'node')}", first=not index)
        if wrong := miscount(group):
            say(f"{wrong}.", "red", 2)
        elif matches_nothing(group):
            say("No node matches; see `kubectl get nodes --show-labels`.", "red", 2)
        _print_unmet(by_selector.pop(group["selector"], []))
    cabling = ((text, node) for node, texts in view["cabling"].items() for text in texts)
    _print_by_text("Cabling", cabling)
    faults = ((", ".join(checks), node) for node, checks in view["faults"].items())
    _print_by_text("Faults, which `nodefacts health` explains", faults)
    unread = [(why_unchecked(traits), node) for node, traits in view["unchecked"].items()]
    unread += (("the agent does not report", node) for node in view["unreported"])
    _print_by_text("Not checked", unread)
    steps = {one["trait"]: one["nextStep"] for one in view["outliers"]}
    if steps:
        heading("Next steps")
        table((), steps.items(), 2, whole=1)
        say("If a difference is intended, correct the --expect file instead.", indent=2)
    heading(_verdict(view), first=not view["groups"])
    if view["uncovered"]:
        say(f"No entry of the file matches the {count(view['uncovered'], 'other node')}.", "dim")


def _print_unmet(unmet: Sequence[Unmet]) -> None:
    """Nodes that differ alike share a line, as do all of a delivery that is wrong throughout."""
    alike = group_by(unmet, lambda one: (one["trait"], one["expected"], _has(one)))
    rows: list[Sequence[Cell]] = []
    for (trait, expected, has), same in list(alike.items())[:_MOST_ROWS]:
        first, *more = _lines_of([one["node"] for one in same])
        level = same[0]["level"]
        rows.append((first, styled(level, _STYLES[level]), trait, has, expected))
        rows += ((names, "", "", "", "") for names in more)
    table(("NODES", "LEVEL", "DIFFERS IN", "HAS", "EXPECTED"), rows, 2, whole=3)
    _print_left_out(len(alike))


def _print_left_out(rows: int) -> None:
    if rows > _MOST_ROWS:
        say(f"{rows - _MOST_ROWS:,} more; -o json has all.", indent=2)


def _lines_of(nodes: Sequence[str]) -> list[str]:
    """Every node of a rack or two is named, and the column stays narrow."""
    named = nodes[:_MOST_NAMES]
    lines = [
        ", ".join(named[at : at + _NAMES_A_LINE]) for at in range(0, len(named), _NAMES_A_LINE)
    ]
    return lines if named == nodes else [*lines, f"and {len(nodes) - len(named):,} more"]


def _has(unmet: Unmet) -> str:
    return in_words(unmet["trait"], unmet["value"], unmet["devices"])


def _print_by_text(title: str, texts_and_nodes: Iterable[tuple[str, str]]) -> None:
    rows = [(some(nodes), text) for text, nodes in lists_by_key(texts_and_nodes).items()]
    if rows:
        heading(title)
    table((), rows[:_MOST_ROWS], 2, whole=1)
    _print_left_out(len(rows))


def _verdict(view: InspectionView) -> str:
    total, odd = view["nodes"], len(nodes_with_findings(view))
    if not total:
        return "No node was checked."
    if not has_findings(view):
        return f"{count(total, 'node')} checked, and all is as expected."
    absent = sum(max((one["expectedNodes"] or 0) - one["nodes"], 0) for one in view["groups"])
    known = {one["node"] for one in view["outliers"]}.union(view["cabling"], view["faults"])
    numbers = {"not": len(known), "unknown": odd - len(known), "missing": absent}
    others = "".join(f", {number:,} {word}" for word, number in numbers.items() if number)
    return f"{count(total, 'node')}: {total - odd:,} as expected{others}."
