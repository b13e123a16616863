"""Putting a question to the master."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import TypeVar

import msgspec

from nodefacts.cluster import on_cluster
from nodefacts.event_loop import run
from nodefacts.master_client.connection import (
    Method,
    NoMaster,
    OffLimits,
    ask,
    at_leader,
    masters_leases,
)
from nodefacts.master_client.off_limits import nodes_instead
from nodefacts.options import MasterFlags
from nodefacts_core.base.errors import Failure, Topic
from nodefacts_core.facts.model import Facts
from nodefacts_core.facts.nodefeature import FeaturesJson, parse_facts
from nodefacts_core.reports.health import HealthView
from nodefacts_core.reports.labels import LabelsView
from nodefacts_core.reports.recorded import recorded_health_view
from nodefacts_core.reports.status import StatusView
from nodefacts_core.reports.views import HeldFacts
from nodefacts_proto.v1 import query_pb2 as pb
from nodefacts_runtime.addresses import dial_target

log = logging.getLogger(__name__)

R = TypeVar("R")
V = TypeVar("V")

_MOST_ASKED = 20


def query(method: Method[R], request: R, view: type[V], master: MasterFlags) -> V:
    """A field of the answer that the view lacks, as from a later master, is skipped."""
    (answer,) = query_in_parts(method, request, master)
    return msgspec.json.decode(answer, type=view)


def query_in_parts(method: Method[R], request: R, master: MasterFlags) -> list[bytes]:
    if master.address:
        return run(ask(dial_target(master.address), method, request))
    return on_cluster(
        master.kubeconfig,
        lambda api: at_leader(api, master.namespace, lambda at: ask(at, method, request)),
    )


def cluster_labels(request: pb.LabelsRequest, master: MasterFlags) -> LabelsView:
    view = query(lambda stub: stub.Labels, request, LabelsView, master)
    for warning in view.pop("warnings", ()):
        log.warning("%s", warning)
    return view


def cluster_health(node: str, master: MasterFlags) -> HealthView:
    """An empty name asks about every node."""
    try:
        return query(lambda stub: stub.Health, pb.NodeRequest(node=node), HealthView, master)
    except OffLimits as refusal:
        nodes = on_cluster(master.kubeconfig, partial(nodes_instead, refusal=refusal, name=node))
        return recorded_health_view(nodes)


def held_facts(node: str, master: MasterFlags) -> FeaturesJson:
    request = pb.NodeRequest(node=node)
    answer = query(lambda stub: stub.Facts, request, HeldFacts, master)
    for problem in answer["problems"]:
        log.warning("%s", problem)
    return answer["features"]


def facts_if_served(nodes: Sequence[str], master: MasterFlags) -> dict[str, Facts]:
    """Asks for the facts of the first few nodes. There need be no master."""
    found = {}
    for node in nodes[:_MOST_ASKED]:
        request = pb.NodeRequest(node=node)
        try:
            answer = query(lambda stub: stub.Facts, request, HeldFacts, master)
        except (NoMaster, OffLimits):
            break
        except Failure:
            continue
        found[node] = parse_facts(answer["features"], f"the facts of {node}")
    return found


def cabling_faults_if_served(master: MasterFlags) -> dict[str, list[str]]:
    """Returns the faults by node. There need be no master, and none is waited for."""
    try:
        if not (
            master.address
            or on_cluster(master.kubeconfig, lambda api: masters_leases(api, master.namespace))
        ):
            return {}
        nodes = query(lambda stub: stub.Status, pb.StatusRequest(), StatusView, master)["nodes"]
    except Failure as error:
        log.warning("cabling faults are not shown, since %s", error)
        return {}
    found = {
        node["name"]: [one.message for one in node["problems"] if one.subject == Topic.TOPOLOGY]
        for node in nodes
    }
    return {name: faults for name, faults in found.items() if faults}
