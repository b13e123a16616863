"""Each node's faults, in the shape that `health` prints."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import StrEnum
from statistics import multimode
from typing import NotRequired, TypedDict

from nodefacts_core.base.text import count, timestamp
from nodefacts_core.facts.accelerators import gpus_of
from nodefacts_core.facts.devices import is_recording
from nodefacts_core.facts.model import Facts
from nodefacts_core.fleet.headcount import GroupLine, miscount
from nodefacts_core.health.baseline import NVIDIA, Baseline, links_part
from nodefacts_core.health.checks import Level
from nodefacts_core.health.coverage import unchecked
from nodefacts_core.health.faults import PORTS, Fault
from nodefacts_core.health.label_names import HEALTH, RDMA_HEALTH, REMEDY
from nodefacts_core.health.life import State
from nodefacts_core.health.verdicts import Health, Status, verdict_word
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
    # Where it stands in its life, and when it began. An older master leaves these out.
    state: NotRequired[str]
    since: NotRequired[str]
    # These name the card, where it has ever been seen.
    uuid: NotRequired[str]
    serial: NotRequired[str]
    # How many of the card's failures have asked for a reboot lately, if any has.
    failures: NotRequired[int]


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
    # Why each check that the reading cannot answer has no answer. It is left out if there is none.
    unchecked: NotRequired[dict[str, str]]


class HealthView(TypedDict):
    nodes: list[NodeHealth]
    # For the whole fleet: the number of nodes of each entry of `expect`, if there is any.
    groups: NotRequired[list[GroupLine]]


class Acceptance(TypedDict):
    name: str
    before: str
    # None until a master has recorded it.
    after: str | None
    # What has stopped being a fault, device by device.
    accepted: list[str]
    # The faults that it closes, and those of them that present evidence has opened again.
    closed: list[FaultLine]
    reopened: list[FaultLine]
    # The faults that it does not bear on.
    remaining: list[FaultLine]
    # Whether a master has taken it in.
    done: bool


class AcceptView(TypedDict):
    dryRun: bool
    nodes: list[Acceptance]
    failed: dict[str, str]


def node_health(
    node: LabelledNode, health: Health, notes: Sequence[str] = (), facts: Facts | None = None
) -> NodeHealth:
    """Where there is no verdict yet, what the Node's labels say stands."""
    line: NodeHealth = {
        "name": node.name,
        "gpu": node.labels.get(HEALTH, ""),
        "rdma": node.labels.get(RDMA_HEALTH, ""),
        "remedy": node.labels.get(REMEDY, ""),
        "faults": fault_lines(health.faults, health.failures),
        "unconfirmed": fault_lines(health.unsure),
        "baseline": str(health.baseline) if health.baseline.parts else "",
        "conditions": {name: one.status for name, one in node.conditions.items()},
        "notes": [*notes, *_holds(node)],
    }
    if facts is not None:
        line["gpus"] = len(gpus_of(facts))
        if is_recording(facts):
            line["baseline"] = ""
        raised = {fault.check for fault in health.faults}
        if unanswered := {c: why for c, why in unchecked(facts).items() if c not in raised}:
            line["unchecked"] = unanswered
    line["gpu"] = verdict_word(health.gpu, line["gpu"])
    line["rdma"] = verdict_word(health.rdma, line["rdma"])
    if health.gpu is None or health.gpu.status is not Status.PENDING:
        line["remedy"] = health.gpu.remedy.value if health.gpu and health.gpu.remedy else ""
    for part, verdict in (("GPUs", health.gpu), ("RDMA", health.rdma)):
        if verdict and verdict.status in (Status.UNKNOWN, Status.PENDING) and verdict.because:
            line["notes"].append(f"{part}: {verdict.because}")
    if health.hidden:
        line["notes"].append(f"the configuration hides {count(health.hidden, 'recorded fault')}")
    if health.is_pause_overdue:
        line["notes"].append(
            "NVML has been paused for over an hour, so it is now probed once in ten minutes"
        )
    return line


def accepted_by(before: Baseline, after: Baseline, unread: Collection[str]) -> list[str]:
    """What the new baseline lacks of the old, and the uneven NVLinks that it vouches for.

    `unread` names its parts that could not be read. Nothing is gone there, but anything will do.
    """
    later = "cannot be read now, so the next reading is accepted as it is"
    had = {
        a: n for part in before.parts.keys() - {*unread, PORTS} for a, n in before.of(part).items()
    }
    has = after.gpus
    found = [f"GPU {address} is gone" for address in sorted(had) if address not in has]
    linked = {} if links_part(NVIDIA) in unread else after.of(NVIDIA)
    if links_part(NVIDIA) in unread and any(before.of(NVIDIA).values()):
        found.append(f"the NVLinks {later}")
    for part in sorted(before.parts.keys() & set(unread)):
        found.append(f"the {'ports' if part == PORTS else 'GPUs'} {later}")
    usual = max(multimode(linked.values()), default=0)
    for address, links in linked.items():
        if links < had.get(address, 0):
            found.append(f"GPU {address} has {count(links, 'NVLink')}, and had {had[address]}")
        elif links < usual and not before.is_accepted:
            found.append(
                f"GPU {address} has {count(links, 'NVLink')}, and most of the node's GPUs have "
                f"{usual}"
            )
    for port, rate in () if PORTS in unread else before.ports.items():
        if port not in after.ports:
            found.append(f"port {port} is gone or down")
        elif after.ports[port] < rate:
            found.append(f"port {port} has {after.ports[port]} Gb/s, and had {rate}")
    return found


def is_failing(node: NodeHealth) -> bool:
    has_failure = any(fault["level"] == Level.FAIL for fault in node["faults"])
    return has_failure or Status.DEGRADED in (node["gpu"], node["rdma"])


def miscounts(view: HealthView) -> list[str]:
    return list(filter(None, map(miscount, view.get("groups", ()))))


class Standing(StrEnum):
    FAILING = "failing"
    WARNING = "warning"
    UNKNOWN = "unknown"
    HEALTHY = "healthy"
    # It has GPUs that no check covers.
    UNCHECKED = "unchecked"
    # It has no GPU and no RDMA adapter.
    BARE = "bare"


def standing_of(node: NodeHealth) -> Standing:
    if is_failing(node):
        return Standing.FAILING
    if node["faults"]:
        return Standing.WARNING
    if node["notes"] or Status.UNKNOWN in (node["gpu"], node["rdma"]):
        return Standing.UNKNOWN
    if node.get("gpus") and not node["gpu"]:
        return Standing.UNCHECKED
    return Standing.HEALTHY if node["gpu"] or node["rdma"] else Standing.BARE


def tally_of(nodes: Iterable[NodeHealth]) -> dict[Standing, int]:
    return {**dict.fromkeys(Standing, 0), **Counter(map(standing_of, nodes))}


def _holds(node: LabelledNode) -> list[str]:
    held = {
        Kind.CONDITION: "keeps {} from turning False",
        Kind.TAINT: "holds the taint {}",
        Kind.LABEL: "keeps the label {} from changing",
    }
    return [
        f"the brake {held[kind].format(name)}; `nodefacts approve {name}` allows the change"
        for kind, name in sorted(awaiting_approval(node))
        if kind in held and (kind is not Kind.LABEL or name in (HEALTH, RDMA_HEALTH))
    ]


def fault_lines(faults: Iterable[Fault], failures: Mapping[str, int] = {}) -> list[FaultLine]:
    lines = [_line(fault) for fault in sorted(faults, key=lambda fault: fault.device)]
    for line in lines:
        if number := failures.get(line["uuid"]):
            line["failures"] = number
    return lines


def _line(fault: Fault) -> FaultLine:
    # A hint is in no record, so it has no state of its own and no beginning.
    state = State.SUSPECTED if fault.state is State.CLOSED else fault.state
    return {
        "component": fault.component.value,
        "device": fault.device,
        "check": fault.check,
        "level": fault.level.value,
        "remedy": fault.remedy.value,
        "detail": fault.detail,
        "nextStep": fault.next_step,
        "clears": fault.clears.value,
        "state": state.value,
        "since": timestamp(fault.since) if fault.since else "",
        "uuid": fault.uuid,
        "serial": fault.serial,
    }
