"""What the Nodes themselves record, in the shapes of the master's answers.

These stand in for a user who may read Nodes and may not ask the master.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from nodefacts_core.base.text import integer, timestamp
from nodefacts_core.fleet.inventory import RECORDED, Row
from nodefacts_core.fleet.member import Member
from nodefacts_core.health.label_names import HEALTH, RDMA_HEALTH
from nodefacts_core.health.record import read_record
from nodefacts_core.health.verdicts import Health, Status
from nodefacts_core.kube.resources import GPU
from nodefacts_core.kube.syntax import FEATURE
from nodefacts_core.labelers.accelerators import PREFIX as ACCELERATOR
from nodefacts_core.node.model import CLIQUE, LabelledNode, taints_of
from nodefacts_core.node.ownership import HEALTH_RECORD, awaiting_approval
from nodefacts_core.node.quarantine import TAINT, read_quarantine
from nodefacts_core.planning.health import health_problems, health_unreported
from nodefacts_core.planning.policy import Policy
from nodefacts_core.reports.faults import Question, faults_view
from nodefacts_core.reports.health import HealthView, node_health
from nodefacts_core.reports.history import history_view
from nodefacts_core.reports.label_faults import driver_of
from nodefacts_core.reports.node_page import GpuLine, NodePage, gpu_lines
from nodefacts_core.reports.status import GpuSummary, HeldByHand, NodeLine, StatusView

_DEFAULTS = Policy()


def gpus_by_labels(labels: Mapping[str, str]) -> GpuSummary:
    """Labels stand in for a report. gpu.count may be of MIG devices, so it comes last."""
    count = labels.get(f"{ACCELERATOR}count") or labels.get(f"{GPU}.count", "")
    model = labels.get(f"{GPU}.product") or labels.get(f"{ACCELERATOR}model", "")
    return {"gpus": integer(count) or 0, "model": model, "driver": driver_of(labels)}


def held_by_hand(node: LabelledNode) -> HeldByHand | None:
    if not (quarantine := read_quarantine(node.annotations)):
        return None
    return {
        "reason": quarantine.reason,
        "by": quarantine.by,
        "since": timestamp(quarantine.since) if quarantine.since else "",
        "isTainted": node.value(TAINT) is not None,
    }


def recorded_health_view(nodes: Sequence[LabelledNode]) -> HealthView:
    return {"nodes": [node_health(node, _health(node)) for node in nodes]}


def recorded_status(nodes: Sequence[LabelledNode]) -> StatusView:
    lines = list(map(_line, nodes))
    return {
        "master": None,
        "summary": {
            "nodes": len(lines),
            "connected": None,
            "neverReported": None,
            "gpus": sum(line["gpus"] for line in lines),
            "withProblems": sum(1 for line in lines if line["problems"]),
            "held": sum(1 for line in lines if line["held"]),
            "contested": None,
        },
        "nodes": lines,
    }


def recorded_page(node: LabelledNode) -> NodePage:
    gpus = _gpus(node)
    return {
        "node": _line(node),
        "health": node_health(node, _health(node)),
        "gpus": gpus,
        "podsUnknown": "the master was not asked" if gpus else "",
        "podsAtFaults": {},
        "programErrors": [],
        "position": [],
        "nvlinkDomain": node.labels.get(CLIQUE, ""),
        "taints": list(map(str, taints_of(node))),
        "ledger": faults_view([], {}, Question([node.name])),
        "missing": [],
        "history": history_view(node, "")["entries"],
    }


def recorded_rows(kind: str, node: LabelledNode) -> Iterator[Row]:
    """Gives the rows of `inventory nodes` or `inventory gpus`, as far as a Node has them."""
    labels, summary = node.labels, gpus_by_labels(node.labels)
    row = {"node": node.name, "report": RECORDED, "driver": summary["driver"]}
    if kind == "gpus":
        for gpu in _gpus(node):
            yield row | {
                "index": gpu["index"],
                "model": gpu["model"],
                "uuid": gpu["uuid"],
                "serial": gpu["serial"],
                "pci_address": gpu["device"],
                "health": gpu["health"],
            }
        return
    release = (labels.get(f"{FEATURE}system-os_release.{key}", "") for key in ("ID", "VERSION_ID"))
    yield row | {
        "machine": labels.get(f"{GPU}.machine", ""),
        "model": summary["model"],
        "gpus": str(summary["gpus"]),
        "kernel": labels.get(f"{FEATURE}kernel-version.full", ""),
        "os": " ".join(release).strip(),
        "gpu_health": labels.get(HEALTH, ""),
        "rdma_health": labels.get(RDMA_HEALTH, ""),
    }


def _health(node: LabelledNode) -> Health:
    """The labels decide, since the master's configuration may hide a fault that is recorded."""
    health = health_unreported(node, _DEFAULTS, is_silent=False)
    is_failing = any(one and one.status is Status.DEGRADED for one in (health.gpu, health.rdma))
    is_labelled_so = Status.DEGRADED in (node.labels.get(HEALTH), node.labels.get(RDMA_HEALTH))
    if is_failing and not (is_labelled_so or awaiting_approval(node)):
        return health_unreported(replace(node, annotations={}), _DEFAULTS, is_silent=False)
    return health


def _gpus(node: LabelledNode) -> list[GpuLine]:
    member = Member(node.name, node.labels, None, _health(node), False)
    lines = gpu_lines(member, read_record(node.annotations.get(HEALTH_RECORD)), {})
    for line in lines:
        if line["health"] == Status.UNKNOWN and node.labels.get(HEALTH) == Status.OK:
            line["health"] = Status.OK.value
    return lines


def _line(node: LabelledNode) -> NodeLine:
    gpus = gpus_by_labels(node.labels)
    line: NodeLine = {
        "name": node.name,
        "connected": None,
        "secondsSinceHeard": None,
        "agentVersion": "",
        "gpus": gpus["gpus"],
        "model": gpus["model"],
        "driver": gpus["driver"],
        "unknown": {},
        "problems": list(health_problems(_health(node))),
        "held": sorted(key.name for key in awaiting_approval(node)),
        "contested": [],
        "unwritten": 0,
    }
    if quarantine := held_by_hand(node):
        line["quarantine"] = quarantine
    return line
