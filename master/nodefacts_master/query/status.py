"""A line for each node, from what the master already holds."""

import math
import time
from collections.abc import Iterable, Mapping, Sequence

from nodefacts_core.base.errors import Problem
from nodefacts_core.facts.accelerators import gpus_of
from nodefacts_core.facts.catalog import NVML_FEATURES
from nodefacts_core.facts.model import Facts, SectionState
from nodefacts_core.gate.review import Pending
from nodefacts_core.health.label_names import HEALTH
from nodefacts_core.health.record import read_record
from nodefacts_core.kube.syntax import clean_device_name
from nodefacts_core.ledger.cards import failures_by_card, moved_cards
from nodefacts_core.ledger.entries import Scene, episodes_of
from nodefacts_core.ledger.episode import Episode
from nodefacts_core.ledger.incidents import Incident, incidents_among
from nodefacts_core.maintenance.takeover import LEAVE_NFD, still_nfds
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.ownership import HEALTH_RECORD, awaiting_approval
from nodefacts_core.planning.health import health_problems
from nodefacts_core.reports.faults import incident_line
from nodefacts_core.reports.recorded import gpus_by_labels, held_by_hand
from nodefacts_core.reports.status import (
    GpuSummary,
    NodeLine,
    StatusSummary,
    StatusView,
    WaitingLoss,
)
from nodefacts_core.version import VERSION
from nodefacts_master.master import Master
from nodefacts_master.query.fleet import for_each_node


async def status(master: Master, _: object) -> StatusView:
    known = master.fleet.nodes_in_scope() if master.leading else {}
    failures = failures_by_card(master.ledger.mirror.items.values())
    nodes = await for_each_node(known, lambda node: node_line(master, node, failures))
    summary: StatusSummary = {
        "nodes": len(nodes),
        "outOfScope": len(master.fleet.nodes) - len(known) if master.leading else 0,
        "connected": sum(1 for node in nodes if node["connected"]),
        "neverReported": sum(1 for node in nodes if node["secondsSinceHeard"] is None),
        "returning": sum(1 for node in nodes if "returnsWithin" in node),
        "gpus": sum(node["gpus"] for node in nodes),
        "withProblems": sum(1 for node in nodes if node["problems"]),
        "waiting": sum(1 for node in nodes if node["waiting"]),
        "held": sum(1 for node in nodes if node["held"]),
        "contested": sum(1 for node in nodes if node["contested"]),
    }
    return {
        "master": {
            "version": VERSION,
            "leading": master.leading,
            "faults": [
                {"subject": one.subject, "message": one.message, "partial": one.partial}
                for one in master.faults()
            ],
            "dryRun": master.dry_run,
            "configErrors": master.policy_store.errors,
            "brokenRules": master.broken_rules.messages,
            "agentsWithoutNode": sorted(master.fleet.reports().keys() - master.fleet.nodes.keys()),
            "missing": missing(master),
        },
        "summary": summary,
        "nodes": nodes,
        "incidents": list(map(incident_line, open_incidents(master, known.values()))),
    }


def missing(master: Master) -> list[str]:
    problems = (master.ledger.problem, *master.teller.refusals.values(), master.lookout.problem)
    return list(filter(None, (*problems, master.numa.problem if master.numa else "")))


def open_incidents(master: Master, nodes: Iterable[LabelledNode]) -> list[Incident]:
    """They come from the Nodes. The ledger adds a source that has been mended meanwhile."""
    episodes, policy = dict(master.ledger.mirror.items), master.policy_store.policy
    for node in nodes:
        if master.fleet.health(node).faults:
            report = master.fleet.state(node.name).report
            for one in episodes_of(Scene(node, report.facts if report else Facts(), policy)):
                episodes.setdefault(one.name, one)
    if not any(one.is_open for one in episodes.values()):
        return []
    incidents = incidents_among(episodes.values())
    return [one for one in incidents if any(episode.is_open for episode in one.episodes)]


def node_line(
    master: Master, node: LabelledNode, failures: Mapping[str, Sequence[Episode]]
) -> NodeLine:
    """`failures` are the ledger's, by the card's UUID."""
    name, state = node.name, master.fleet.state(node.name)
    report = state.report
    facts = report.facts if report else Facts()
    problems = list(state.problems if report else health_problems(master.fleet.health(node)))
    if state.write_error:
        problems.append(Problem("patch", state.write_error))
    if master.streams.has_rival(name):
        message = "a second agent tries to report for this node and is refused; stop one of the two"
        problems.append(Problem("agent", message))
    if master.numa and (cause := master.numa.problem_of(name)):
        problems.append(Problem("NUMA", f"its NodeResourceTopology is not updated, since {cause}"))
    # Beside a dry run NFD is meant to own its keys.
    if not master.dry_run and (theirs := still_nfds(node.annotations)):
        problems.append(Problem("NFD", f"{theirs}. {LEAVE_NFD}"))
    if failures:
        moved = moved_cards(name, read_record(node.annotations.get(HEALTH_RECORD)), failures)
        problems += (Problem("card", str(card)) for card in moved)
    # The NVML sections fail together, so one of them speaks for all.
    unknown = {
        feature: section.reason
        for feature, section in facts.items()
        if section.state is SectionState.UNKNOWN
        and master.policy_store.policy.discovers(feature)
        and (feature == "gpu.device" or feature not in NVML_FEATURES)
    }
    gpus = _gpus(facts) if report else gpus_by_labels(node.labels)
    line: NodeLine = {
        "name": name,
        "connected": name in master.streams,
        "secondsSinceHeard": round(time.monotonic() - report.heard) if report else None,
        "agentVersion": report.agent_version if report else "",
        "gpus": gpus["gpus"],
        "model": gpus["model"],
        "driver": gpus["driver"],
        "unknown": unknown,
        "problems": problems,
        "waiting": [_waiting(pending) for pending in state.gate.waiting],
        "held": sorted(key.name for key in awaiting_approval(node)),
        "contested": list(state.contested),
        "unwritten": state.unwritten,
    }
    if seconds := master.fleet.returns_within(node):
        line["returnsWithin"] = seconds
    if quarantine := held_by_hand(node):
        line["quarantine"] = quarantine
    if HEALTH in node.labels and (why := master.teller.why_unknown(name)):
        line["podsUnknown"] = why
    return line


def _waiting(pending: Pending) -> WaitingLoss:
    key, now = pending.loss.key, time.monotonic()
    return {
        "kind": key.kind,
        "key": key.name,
        "step": pending.stage,
        "cause": pending.loss.cause,
        "why": pending.why(),
        "secondsLeft": max(math.ceil(pending.due - now), 0),
        "waits": pending.how_long(now),
    }


def _gpus(facts: Facts) -> GpuSummary:
    gpus = gpus_of(facts)
    return {
        "gpus": len(gpus),
        "model": ", ".join(sorted(map(clean_device_name, {gpu.model for gpu in gpus}))),
        "driver": ", ".join(sorted({gpu.driver for gpu in gpus} - {""})),
    }
