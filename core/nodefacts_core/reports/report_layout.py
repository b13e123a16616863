"""The order and the grouping of the page. What needs attention comes first, at any size."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from nodefacts_core.base.tallies import group_by, lists_by_key
from nodefacts_core.reports.fleet_report import (
    DrawnNode,
    Finding,
    FleetReport,
    Mark,
    gravest,
    gravity,
)
from nodefacts_core.reports.health import Standing

_SOUND = (Mark.OK, Mark.UNCHECKED)


class FindingRow(NamedTuple):
    nodes: Sequence[str]
    text: str


class FindingGroup(NamedTuple):
    """The findings of one kind that have the same next step."""

    # It is the group's place on the page, from 1.
    number: int
    mark: Mark
    kind: str
    next_step: str
    nodes: int
    rows: Sequence[FindingRow]


class NodeRow(NamedTuple):
    name: str
    mark: Mark
    gpus: Sequence[Mark]
    findings: Sequence[FindingGroup]

    @property
    def is_sound(self) -> bool:
        return self.mark in _SOUND


class Rack(NamedTuple):
    # It is empty for the nodes whose place is not known.
    name: str
    nodes: Sequence[NodeRow]
    troubled: Sequence[NodeRow]

    @property
    def mark(self) -> Mark:
        return gravest(node.mark for node in self.troubled)

    @property
    def gpus(self) -> int:
        return sum(mark is not Mark.MISSING for node in self.nodes for mark in node.gpus)


class Layout(NamedTuple):
    findings: Sequence[FindingGroup]
    racks: Sequence[Rack]
    # How many GPUs have each mark, and how many nodes each standing.
    gpus: Mapping[Mark, int]
    standings: Mapping[Standing, int]
    # The nodes that have some finding, and those that have no GPU and so are in no rack's drawing.
    troubled: int
    without_gpus: int


def layout_of(report: FleetReport) -> Layout:
    groups = _grouped(report["findings"])
    by_node = lists_by_key(
        (node, group)
        for group in groups
        for node in dict.fromkeys(name for row in group.rows for name in row.nodes)
    )
    with_gpus = [node for node in report["nodes"] if node.gpus]
    racks = [
        _rack(name, nodes, by_node)
        for name, nodes in group_by(with_gpus, lambda node: node.rack).items()
    ]
    racks.sort(key=lambda one: (gravity(one.mark), -len(one.troubled), not one.name, one.name))
    return Layout(
        findings=groups,
        racks=racks,
        gpus=Counter(mark for node in with_gpus for mark in node.gpus),
        standings=Counter(node.standing for node in report["nodes"]),
        troubled=len(by_node),
        without_gpus=len(report["nodes"]) - len(with_gpus),
    )


def _grouped(findings: Iterable[Finding]) -> list[FindingGroup]:
    alike = group_by(findings, lambda one: (one.mark, one.kind, one.next_step))
    # A finding that names no node is of many, so it comes first.
    order = sorted(alike, key=lambda key: (gravity(alike[key][0].mark), bool(alike[key][0].node)))
    groups = []
    for number, key in enumerate(order, 1):
        (mark, kind, next_step), members = key, alike[key]
        by_text = lists_by_key((one.text, one.node) for one in members)
        rows = [FindingRow(list(filter(None, nodes)), text) for text, nodes in by_text.items()]
        rows.sort(key=lambda row: -len(row.nodes))
        nodes = len({one.node for one in members} - {""})
        groups.append(FindingGroup(number, mark, kind, next_step, nodes, rows))
    return groups


def _rack(
    name: str, nodes: Sequence[DrawnNode], findings: Mapping[str, Sequence[FindingGroup]]
) -> Rack:
    rows = []
    for node in nodes:
        own = findings.get(node.name, ())
        mark = gravest((*(group.mark for group in own), *node.gpus))
        rows.append(NodeRow(node.name, mark, node.gpus, own))
    troubled = sorted((row for row in rows if not row.is_sound), key=lambda row: gravity(row.mark))
    return Rack(name, rows, troubled)
