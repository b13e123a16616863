"""Each node's faults, in the shape that `health` prints."""

from collections.abc import Sequence
from typing import TypedDict

from nodefacts_core.health.checks import Fault, Level
from nodefacts_core.health.verdicts import Health, Status, Verdict
from nodefacts_core.labelers.health import HEALTH, RDMA_HEALTH, REMEDY
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import Kind
from nodefacts_core.node.ownership import awaiting_approval


class FaultLine(TypedDict):
    component: str
    device: str
    check: str
    level: str
    remedy: str
    detail: str
    nextStep: str
    clears: str


class NodeHealth(TypedDict):
    name: str
    # ok, degraded or unknown. Empty where there is no such hardware.
    gpu: str
    rdma: str
    remedy: str
    faults: list[FaultLine]
    # Evidence that may be passing or old. It changes no label.
    unconfirmed: list[FaultLine]
    baseline: str
    # The status of each condition of ours, by its type.
    conditions: dict[str, str]
    notes: list[str]


class HealthView(TypedDict):
    nodes: list[NodeHealth]


class Acceptance(TypedDict):
    name: str
    before: str
    # None until a master has recorded it.
    after: str | None


class AcceptView(TypedDict):
    dryRun: bool
    nodes: list[Acceptance]
    failed: dict[str, str]


def node_health(node: LabelledNode, health: Health | None, notes: Sequence[str] = ()) -> NodeHealth:
    """Where there is no verdict yet, what the Node's labels say stands."""
    line: NodeHealth = {
        "name": node.name,
        "gpu": node.labels.get(HEALTH, ""),
        "rdma": node.labels.get(RDMA_HEALTH, ""),
        "remedy": node.labels.get(REMEDY, ""),
        "faults": [],
        "unconfirmed": [],
        "baseline": "",
        "conditions": {name: one.status for name, one in node.conditions.items()},
        "notes": [*notes, *_holds(node)],
    }
    if health is None:
        return line
    line["gpu"], line["rdma"] = _word(health.gpu, line["gpu"]), _word(health.rdma, line["rdma"])
    if health.gpu is None or health.gpu.status is not Status.PENDING:
        line["remedy"] = health.gpu.remedy.value if health.gpu and health.gpu.remedy else ""
    for part, verdict in (("GPUs", health.gpu), ("RDMA", health.rdma)):
        if verdict and verdict.status in (Status.UNKNOWN, Status.PENDING):
            line["notes"].append(f"{part}: {verdict.because}")
    for fault in sorted(health.assessment.faults, key=lambda fault: fault.device):
        (line["faults"] if fault.is_confirmed else line["unconfirmed"]).append(_line(fault))
    if health.assessment.record:
        line["baseline"] = str(health.assessment.baseline)
    return line


def is_failing(node: NodeHealth) -> bool:
    has_failure = any(fault["level"] == Level.FAIL for fault in node["faults"])
    return has_failure or Status.DEGRADED in (node["gpu"], node["rdma"])


def _word(verdict: Verdict | None, on_node: str) -> str:
    if verdict is None:
        return ""
    if verdict.status is Status.PENDING:
        return on_node or Status.UNKNOWN.value
    return verdict.status.value


def _holds(node: LabelledNode) -> list[str]:
    return [
        f"the brake keeps {name} from turning False; `nodefacts approve {name}` lets it"
        for kind, name in sorted(awaiting_approval(node))
        if kind is Kind.CONDITION
    ]


def _line(fault: Fault) -> FaultLine:
    return {
        "component": fault.component.value,
        "device": fault.device,
        "check": fault.check,
        "level": fault.level.value,
        "remedy": fault.remedy.value,
        "detail": fault.detail,
        "nextStep": fault.next_step,
        "clears": fault.clears.value,
    }
