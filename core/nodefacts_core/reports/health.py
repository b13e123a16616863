"""Each node's faults, in the shape that `health` prints."""

from collections.abc import Sequence
from statistics import multimode
from typing import NotRequired, TypedDict

from nodefacts_core.base.text import count
from nodefacts_core.health.baseline import Baseline
from nodefacts_core.health.checks import Fault, Level
from nodefacts_core.health.verdicts import Health, Status, verdict_word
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
    # How many the agent has reported. It is left out until the agent has.
    gpus: NotRequired[int]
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
    # What has stopped being a fault, device by device.
    accepted: list[str]


class AcceptView(TypedDict):
    dryRun: bool
    nodes: list[Acceptance]
    failed: dict[str, str]


def node_health(
    node: LabelledNode, health: Health | None, notes: Sequence[str] = (), gpus: int | None = None
) -> NodeHealth:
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
    if gpus is not None:
        line["gpus"] = gpus
    if health is None:
        return line
    line["gpu"] = verdict_word(health.gpu, line["gpu"])
    line["rdma"] = verdict_word(health.rdma, line["rdma"])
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


def accepted_by(before: Baseline, after: Baseline) -> list[str]:
    """What the new baseline lacks of the old, and the uneven NVLinks that it vouches for."""
    had, has = {**before.gpus, **before.amd}, {**after.gpus, **after.amd}
    found = [f"GPU {address} is gone" for address in had if address not in has]
    usual = max(multimode(after.gpus.values()), default=0)
    for address, links in after.gpus.items():
        if links < had.get(address, 0):
            found.append(f"GPU {address} has {count(links, 'NVLink')}, and had {had[address]}")
        elif links < usual and not before.is_accepted:
            found.append(f"GPU {address} has {count(links, 'NVLink')}, and most have {usual}")
    for port, rate in before.ports.items():
        if port not in after.ports:
            found.append(f"port {port} is gone or down")
        elif after.ports[port] < rate:
            found.append(f"port {port} has {after.ports[port]} Gb/s, and had {rate}")
    return found


def is_failing(node: NodeHealth) -> bool:
    has_failure = any(fault["level"] == Level.FAIL for fault in node["faults"])
    return has_failure or Status.DEGRADED in (node["gpu"], node["rdma"])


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
