"""The faults of one node or of all, from the verdicts that the master already holds."""

from nodefacts_core.facts.accelerators import gpus_of
from nodefacts_core.facts.model import SectionState
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.reports.health import HealthView, NodeHealth, node_health
from nodefacts_master.master import Master
from nodefacts_master.query.node import OUT_OF_SCOPE, known_node
from nodefacts_proto.v1 import query_pb2 as pb


async def health(master: Master, request: pb.NodeRequest) -> HealthView:
    if request.node:
        return {"nodes": [_line(master, known_node(master, request.node))]}
    nodes = sorted(master.fleet.nodes_in_scope().items())
    return {"nodes": [_line(master, node) for _, node in nodes]}


def _line(master: Master, node: LabelledNode) -> NodeHealth:
    notes = []
    if (report := master.fleet.state(node.name).report) is None:
        cause = "its agent has not reported to this master"
        if not master.fleet.is_in_scope(node):
            cause = OUT_OF_SCOPE
        notes.append(f"{cause}, so these are only its labels")
    elif node.name not in master.streams:
        notes.append("its agent is not connected now, so this may be old")
    if report and (log := report.facts["health.log"]).state is SectionState.UNKNOWN:
        notes += [] if log.pending else [log.reason]
    gpus = len(gpus_of(report.facts)) if report else None
    return node_health(node, master.fleet.state(node.name).health, notes, gpus)
