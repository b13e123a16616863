"""One node, in the shape that `status NODE` prints."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NotRequired, TypedDict

from nodefacts_core.base.text import timestamp
from nodefacts_core.facts.jobs import ProgramError
from nodefacts_core.fleet.inventory import Inventory, fault_levels, recorded_gpus
from nodefacts_core.fleet.member import Member
from nodefacts_core.fleet.outliers import Outlier
from nodefacts_core.health.record import Record
from nodefacts_core.health.verdicts import Status
from nodefacts_core.reports.check import CheckFinding
from nodefacts_core.reports.faults import FaultsView
from nodefacts_core.reports.health import NodeHealth
from nodefacts_core.reports.history import HistoryEntry
from nodefacts_core.reports.status import NodeLine


class GpuLine(TypedDict):
    index: str
    device: str
    model: str
    uuid: str
    serial: str
    health: str
    # The pods that have it now.
    pods: list[str]


class ProgramErrorLine(TypedDict):
    device: str
    xid: int
    count: int
    # It is by the node's clock, and empty if the line has no time.
    last: str
    text: str


class NodePage(TypedDict):
    node: NodeLine
    health: NodeHealth
    gpus: list[GpuLine]
    # Why the pods that have the GPUs now are not known.
    podsUnknown: str
    # The pods that had each device at its open faults.
    podsAtFaults: dict[str, list[str]]
    programErrors: list[ProgramErrorLine]
    # Its switches with the nearest first, and its NVLink domain.
    position: list[str]
    nvlinkDomain: str
    taints: list[str]
    ledger: FaultsView
    missing: list[str]
    history: list[HistoryEntry]
    # The command adds what `check` and `outliers` find on the node, or why it could not.
    findings: NotRequired[list[CheckFinding]]
    outliers: NotRequired[list[Outlier]]
    notRun: NotRequired[dict[str, str]]


def gpu_lines(
    member: Member, record: Record | None, pods: Mapping[str, Sequence[str]]
) -> list[GpuLine]:
    """The record adds the cards that have left PCI, and all of a node that has not reported."""
    listed = Inventory({}).rows("gpus", member) if member.facts else []
    rows = {row["pci_address"] or row["index"]: row for row in listed}
    levels, model = fault_levels(member), record.machine.gpu_model if record else ""
    for address, row in recorded_gpus(record).items():
        health = levels.get(address, Status.UNKNOWN.value)
        rows.setdefault(address, row | {"model": model, "health": health})
    return [
        {
            "index": row["index"],
            "device": address,
            "model": row["model"],
            "uuid": row["uuid"],
            "serial": row["serial"],
            "health": row["health"],
            "pods": sorted(set(pods.get(address, ()))),
        }
        for address, row in sorted(rows.items())
    ]


def program_error_lines(errors: Iterable[ProgramError]) -> list[ProgramErrorLine]:
    return [
        {
            "device": one.device,
            "xid": one.xid,
            "count": one.count,
            "last": timestamp(one.time) if one.time else "",
            "text": one.text,
        }
        for one in sorted(errors, key=lambda one: one.time)
    ]


# It stands for a pod that the reader may not see.
HIDDEN = "(a pod of another namespace)"


def namespaces_on(page: NodePage) -> set[str]:
    lists = (
        *(gpu["pods"] for gpu in page["gpus"]),
        *(episode["pods"] for episode in page["ledger"]["faults"]),
        *page["podsAtFaults"].values(),
    )
    return {_namespace_of(pod) for pods in lists for pod in pods}


def hide_pods(page: NodePage, namespaces: Collection[str]) -> None:
    def shown(pods: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(HIDDEN if _namespace_of(p) in namespaces else p for p in pods))

    for gpu in page["gpus"]:
        gpu["pods"] = shown(gpu["pods"])
    for episode in page["ledger"]["faults"]:
        episode["pods"] = shown(episode["pods"])
    page["podsAtFaults"] = {device: shown(pods) for device, pods in page["podsAtFaults"].items()}


def _namespace_of(pod: str) -> str:
    namespace, _, _ = pod.partition("/")
    return namespace
