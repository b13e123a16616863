"""The questions about a delivery: what a good node has, and which nodes have otherwise."""

import asyncio
from collections.abc import Sequence

from nodefacts_core.config.cluster import parse_config
from nodefacts_core.fleet.good_node import GoodNodeView, from_good_node
from nodefacts_core.fleet.inspection import Inspection, InspectionView
from nodefacts_core.health.expectation import Expectation, Expectations
from nodefacts_core.kube.selectors import parse_selector_text
from nodefacts_core.planning.health import judged_facts
from nodefacts_master.master import Master
from nodefacts_master.query.fleet import chosen_members, labels_by_node, require_all_back
from nodefacts_master.query.node import known_node, no_report
from nodefacts_proto.v1 import query_pb2 as pb


async def good_node(master: Master, request: pb.GoodNodeRequest) -> GoodNodeView:
    node = known_node(master, request.node)
    if (report := master.fleet.state(node.name).report) is None:
        raise no_report(master, node.name)
    facts = judged_facts(report.facts, master.policy_store.policy, node.annotations)
    view = from_good_node(node.name, facts, master.fleet.health(node), request.selector)
    selector = parse_selector_text(request.selector)
    if not any(map(selector.matches, labels_by_node(master).values())):
        view["notes"].append(f"no node matches {request.selector} yet")
    return view


async def inspection_of(
    master: Master, request: pb.FleetRequest, also: Sequence[Expectation] = ()
) -> Inspection:
    """The request's entries follow those of `also`, and so win over them."""
    require_all_back(master)
    files = [(file.name, file.content) for file in request.expect]
    config, _warnings = await asyncio.to_thread(parse_config, files)
    expectations = Expectations((*also, *config.expectations))
    return Inspection(expectations, master.policy_store.policy, master.positions.cabling_faults)


async def inspect(master: Master, request: pb.FleetRequest) -> InspectionView:
    inspection = await inspection_of(master, request)
    async for members in chosen_members(master, request.selector):
        for member in members:
            inspection.add(member)
    return inspection.view(labels_by_node(master), is_whole_fleet=not request.selector.strip())
