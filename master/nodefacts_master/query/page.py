"""All that the master knows of one node, for a person who is paged."""

import asyncio
from typing import NamedTuple

from nodefacts_core.base.tallies import lists_by_key
from nodefacts_core.facts.jobs import Jobs, Occasion
from nodefacts_core.fleet.member import Member
from nodefacts_core.health.record import Record, read_record
from nodefacts_core.ledger.cards import failures_by_card
from nodefacts_core.ledger.entries import name_of
from nodefacts_core.ledger.jobs import Presence, presence_of
from nodefacts_core.node.model import CLIQUE, taints_of
from nodefacts_core.node.ownership import HEALTH_RECORD
from nodefacts_core.reports.faults import Question, faults_view, incident_line
from nodefacts_core.reports.history import history_view
from nodefacts_core.reports.node_page import NodePage, gpu_lines, program_error_lines
from nodefacts_master.master import Master
from nodefacts_master.query.fleet import health_line
from nodefacts_master.query.node import known_node
from nodefacts_master.query.status import missing, node_line, open_incidents
from nodefacts_proto.v1 import query_pb2 as pb
from nodefacts_runtime.kube.cluster import ApiError
from nodefacts_runtime.waiting import in_parallel, wait_at_most

_PATIENCE, _LOOK_AGAIN = 3.0, 0.01


class _Present(NamedTuple):
    """The pods that have each device now, or why they are not known."""

    pods: dict[str, list[str]]
    why_unknown: str = ""


async def node_page(master: Master, request: pb.NodeRequest) -> NodePage:
    name = request.node
    record = read_record(known_node(master, name).annotations.get(HEALTH_RECORD))
    present = await _present_pods(master, name, record) if record else _Present({})
    node, report = known_node(master, name), master.fleet.state(name).report
    facts, health = report.facts if report else None, master.fleet.health(node)
    member = Member(name, node.labels, facts, health, name in master.streams)
    stored = master.ledger.mirror.items
    ledger = faults_view(list(stored.values()), {name: record}, Question([name]))
    incidents = open_incidents(master, master.fleet.nodes.values()) if health.faults else ()
    ledger["incidents"] = [incident_line(one) for one in incidents if name in one.nodes]
    at_faults: dict[str, list[str]] = {}
    for fault in health.faults:
        episode = stored.get(name_of(name, fault))
        named = master.teller.pods_of(name).get(fault.episode, ())
        if pods := {
            *at_faults.get(fault.device, ()),
            *named,
            *(episode.status.pods if episode else ()),
        }:
            at_faults[fault.device] = sorted(pods)
    switches = (node.labels.get(key) for key in master.policy_store.config.topology_keys)
    gpus = gpu_lines(member, record, present.pods)
    return {
        "node": node_line(master, node, failures_by_card(stored.values())),
        "health": health_line(master, node),
        "gpus": gpus,
        "podsUnknown": present.why_unknown if gpus else "",
        "podsAtFaults": at_faults,
        "programErrors": program_error_lines(report.jobs.errors if report and report.jobs else ()),
        "position": list(filter(None, switches)),
        "nvlinkDomain": node.labels.get(CLIQUE, ""),
        "taints": list(map(str, taints_of(node))),
        "ledger": ledger,
        "missing": missing(master),
        "history": history_view(node, "")["entries"],
    }


async def _present_pods(master: Master, name: str, record: Record) -> _Present:
    def jobs() -> Jobs:
        report = master.fleet.state(name).report
        return (report and report.jobs) or Jobs()

    async def until_answered(before: str) -> None:
        while jobs().answers == before:
            await asyncio.sleep(_LOOK_AGAIN)

    if name not in master.streams:
        return _Present({}, "the node's agent is not connected")
    if jobs().answers:
        master.streams.ask_for_pods(name, is_for_a_fault=False)
        if not await wait_at_most(until_answered(jobs().answers), _PATIENCE):
            return _Present({}, f"the node's kubelet has not answered in {_PATIENCE:g}s")
    if why := master.teller.why_unknown(name):
        return _Present({}, why)
    asked = [one for one in jobs().sightings if one.occasion is Occasion.QUESTION]
    try:
        holders = await master.teller.holders(name, record, asked)
        by_pod = {one.pod: one.seen for one in holders}
        pods = await in_parallel(by_pod.values(), master.teller.pod_of)
    except ApiError as error:
        return _Present({}, str(error))
    presences = (
        presence_of(pod, name, seen) for pod, seen in zip(pods, by_pod.values(), strict=True)
    )
    absent = {
        pod
        for pod, presence in zip(by_pod, presences, strict=True)
        if presence is Presence.NOT_THERE
    }
    return _Present(
        lists_by_key((one.address, one.pod) for one in holders if one.pod not in absent)
    )
