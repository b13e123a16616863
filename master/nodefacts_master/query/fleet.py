"""The questions about every node. The long ones pause often, so that repairs do not wait."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial
from typing import TypeVar

from nodefacts_core.base.errors import Failure, quoted
from nodefacts_core.base.text import count
from nodefacts_core.facts.model import SectionState
from nodefacts_core.fleet.headcount import headcount
from nodefacts_core.fleet.inventory import COLUMNS, Inventory, chosen_columns
from nodefacts_core.fleet.member import Member
from nodefacts_core.fleet.outliers import Comparison, OutliersView
from nodefacts_core.kube.selectors import parse_selector_text
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.reports.health import HealthView, NodeHealth, node_health
from nodefacts_master.master import Master
from nodefacts_master.query.node import OUT_OF_SCOPE, known_node
from nodefacts_proto.v1 import query_pb2 as pb
from nodefacts_runtime.waiting import in_turns

T = TypeVar("T")

_AT_A_TIME = 50


async def inventory(master: Master, request: pb.FleetRequest) -> AsyncIterator[list[list[str]]]:
    columns = chosen_columns(request.kind, request.columns) or COLUMNS[request.kind]
    dump = master.policy_store.policy.wiring.infiniband
    listing = Inventory(dump.leaves if dump else {})
    async for members in chosen_members(master, request.selector):
        rows = (row for member in members for row in listing.rows(request.kind, member))
        yield [[row.get(column, "") for column in columns] for row in rows]


async def outliers(master: Master, request: pb.FleetRequest) -> OutliersView:
    require_all_back(master)
    comparison = Comparison(master.policy_store.config.topology_keys)
    async for members in chosen_members(master, request.selector):
        for member in members:
            comparison.add(member)
    return comparison.view()


def require_all_back(master: Master) -> None:
    """Among a part of the fleet sound nodes look odd, and the absent ones look silent."""
    fleet = master.fleet
    if waits := list(filter(None, map(fleet.returns_within, fleet.nodes.values()))):
        raise Failure(
            f"the leader is new, and still awaits {count(len(waits), 'agent')}; "
            f"try again in {max(waits)}s"
        )


async def chosen_members(master: Master, selector_text: str) -> AsyncIterator[list[Member]]:
    selector, names = parse_selector_text(selector_text), sorted(master.fleet.nodes_in_scope())
    is_any_chosen = False
    for start in range(0, len(names), _AT_A_TIME):
        members = []
        for name in names[start : start + _AT_A_TIME]:
            node, state = master.fleet.nodes.get(name), master.fleet.state(name)
            if node and selector.matches(node.labels):
                member = Member(
                    name=name,
                    labels=node.labels,
                    facts=state.report.facts if state.report else None,
                    health=master.fleet.health(node),
                    is_connected=name in master.streams,
                    is_silent=state.is_silent,
                    annotations=node.annotations,
                )
                members.append(member)
        is_any_chosen = is_any_chosen or bool(members)
        yield members
        await asyncio.sleep(0)
    if selector.requirements and not is_any_chosen:
        raise Failure(
            f"no node with an agent matches {quoted(selector_text)}; "
            "see `kubectl get nodes --show-labels`"
        )


async def health(master: Master, request: pb.NodeRequest) -> HealthView:
    if request.node:
        return {"nodes": [health_line(master, known_node(master, request.node))]}
    view: HealthView = {
        "nodes": await for_each_node(master.fleet.nodes_in_scope(), partial(health_line, master))
    }
    if (expectations := master.policy_store.policy.expectations).entries:
        view["groups"] = headcount(expectations, labels_by_node(master))
    return view


def labels_by_node(master: Master) -> dict[str, Mapping[str, str]]:
    return {name: node.labels for name, node in master.fleet.nodes_in_scope().items()}


async def for_each_node(
    nodes: Mapping[str, LabelledNode], line: Callable[[LabelledNode], T]
) -> list[T]:
    return [line(nodes[name]) async for name in in_turns(sorted(nodes), _AT_A_TIME)]


def health_line(master: Master, node: LabelledNode) -> NodeHealth:
    notes = []
    if (report := master.fleet.state(node.name).report) is None:
        cause = "its agent has not reported to this master"
        if not master.fleet.is_in_scope(node):
            cause = OUT_OF_SCOPE
        elif master.fleet.returns_within(node):
            cause = "its agent has not reconnected to the new leader yet"
        notes.append(f"{cause}, so this is what the Node has recorded")
    elif node.name not in master.streams:
        notes.append("its agent is not connected now, so this may be old")
    if report and (log := report.facts["health.log"]).state is SectionState.UNKNOWN:
        notes += [] if log.pending else [log.reason]
    return node_health(node, master.fleet.health(node), notes, report.facts if report else None)
