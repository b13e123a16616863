"""What a new policy would change across the cluster, and which workloads would notice."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NotRequired, TypedDict

import msgspec

from nodefacts_core.base.tallies import lists_by_key
from nodefacts_core.gate.forecast import Forecast
from nodefacts_core.kube.constraints import expressions
from nodefacts_core.kube.objects import SchedulableNode
from nodefacts_core.kube.workloads import Workload
from nodefacts_core.node.outputs import Kind
from nodefacts_core.planning.plan import Plan
from nodefacts_core.waiting.matcher import Matcher


@dataclass(frozen=True, slots=True)
class Change:
    action: str
    kind: Kind
    key: str
    before: str | None
    after: str | None
    nodes: list[str] = field(default_factory=list, compare=False)


class AffectedWorkload(TypedDict):
    workload: str
    namespace: str
    keys: list[str]
    nodesBefore: int
    nodesAfter: int


class NewProblem(TypedDict):
    subject: str
    message: str
    nodes: list[str]


class DiffView(TypedDict):
    nodes: int
    unreported: list[str]
    changes: list[Change]
    gate: list[Forecast]
    mayBeHeld: list[str]
    problems: list[NewProblem]
    warnings: list[str]
    # The given rules that cannot be used. They decide the exit status, and are not printed again.
    unusableRules: NotRequired[list[str]]
    # The command adds these with its own rights. None if it could not list them.
    workloads: NotRequired[list[AffectedWorkload] | None]


def changes_between(current: Plan, proposed: Plan) -> Iterator[Change]:
    """Set against the current plan and not the Node, so writes that are due anyway do not show."""
    for key in current.changes.keys() | proposed.changes.keys():
        has = current.node.value(key)
        before, after = current.changes.get(key, has), proposed.changes.get(key, has)
        if before != after:
            yield Change(_action(before, after), *key, before, after)


def _action(before: str | None, after: str | None) -> str:
    if before is None:
        return "add"
    return "remove" if after is None else "change"


def grouped(changes: Iterable[tuple[str, Change]]) -> list[Change]:
    nodes = lists_by_key((change, node) for node, change in changes)
    groups = (replace(change, nodes=sorted(names)) for change, names in nodes.items())
    order = ("remove", "change", "add")
    return sorted(groups, key=lambda c: (order.index(c.action), c.kind, c.key, c.nodes))


def nodes_after(
    changes: Iterable[Change], nodes: Sequence[SchedulableNode]
) -> list[SchedulableNode]:
    """The nodes with the labels that they would then have, and nothing else."""
    labels = {node.name: dict(node.labels) for node in nodes}
    for change in changes:
        if change.kind is not Kind.LABEL:
            continue
        for name in labels.keys() & change.nodes:
            labels[name].pop(change.key, None)
            labels[name] |= {} if change.after is None else {change.key: change.after}
    return [
        SchedulableNode(metadata=msgspec.structs.replace(n.metadata, labels=labels[n.name]))
        for n in nodes
    ]


def matching_nodes(workload: Workload, matcher: Matcher) -> int:
    return matcher.selected_by(workload.pod.spec).bit_count()


def affected(
    workloads: Iterable[Workload], changes: Sequence[Change], nodes: Sequence[SchedulableNode]
) -> list[AffectedWorkload]:
    """The workloads that select on a label that would go or take another value."""
    of_labels = [change for change in changes if change.kind is Kind.LABEL]
    at_risk = {change.key for change in of_labels if change.action != "add"}
    now, later = Matcher(nodes), Matcher(nodes_after(of_labels, nodes))
    found: list[AffectedWorkload] = []
    for workload in workloads:
        spec = workload.pod.spec
        if keys := sorted(at_risk.intersection(one.key for one in expressions(spec))):
            found.append(
                {
                    "workload": workload.title,
                    "namespace": workload.metadata.namespace,
                    "keys": keys,
                    "nodesBefore": matching_nodes(workload, now),
                    "nodesAfter": matching_nodes(workload, later),
                }
            )
    return sorted(found, key=lambda one: (one["nodesAfter"], one["namespace"], one["workload"]))
