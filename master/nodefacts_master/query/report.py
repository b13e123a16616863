"""All that the page of `report` shows, in one pass over the nodes."""

import asyncio

from nodefacts_core.base.text import timestamp
from nodefacts_core.reports.fleet_report import Finding, FleetReport, Mark
from nodefacts_core.reports.survey import Survey, rail_groups
from nodefacts_core.reports.timeline import timeline_of
from nodefacts_master.master import Master
from nodefacts_master.query.delivery import inspection_of
from nodefacts_master.query.fleet import chosen_members, health_line, labels_by_node
from nodefacts_proto.v1 import query_pb2 as pb


async def report(master: Master, request: pb.FleetRequest) -> FleetReport:
    config = master.policy_store.config
    inspection = await inspection_of(master, request, also=config.expectations)
    survey = Survey(inspection.expectations, config.topology_keys)
    async for members in chosen_members(master, request.selector):
        for member in members:
            health = health_line(master, master.fleet.nodes[member.name])
            survey.add(member, health, master.fleet.state(member.name).problems)
            inspection.add(member)
    labels, is_whole_fleet = labels_by_node(master), not request.selector.strip()
    inspected = inspection.view(labels, is_whole_fleet)
    survey.add_inspection(inspected)
    # The master's own entries may be for racks that are still to come.
    survey.add_groups(inspected["groups"], may_be_empty=not request.expect)
    await asyncio.sleep(0)
    survey.add_outliers()
    await asyncio.sleep(0)
    episodes = [
        episode
        for name, of_node in master.ledger.mirror.by_node.items()
        if is_whole_fleet or name in survey.names
        for episode in of_node.values()
    ]
    now = master.cluster_time()
    refusals = (
        Finding("", Mark.FAIL, "configuration refused", error, "correct the file")
        for error in master.policy_store.errors
    )
    return {
        "time": timestamp(now),
        "nodes": survey.nodes,
        "findings": list(dict.fromkeys((*survey.findings, *refusals))),
        "spreads": survey.spreads(),
        "rails": list(rail_groups(master.positions.rails, survey.names, master.fleet.nodes)),
        "timeline": timeline_of(episodes, now),
        "notes": [master.ledger.problem] if master.ledger.problem else [],
    }
