"""The table of checks: faults in Nodes' labels, whoever wrote them. It needs only the Nodes."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

from nodefacts_core.kube.objects import SchedulableNode
from nodefacts_core.kube.resources import GPU, UNIT, thousandths
from nodefacts_core.kube.selectors import integer
from nodefacts_core.kube.syntax import FEATURE, NVIDIA, unprefixed
from nodefacts_core.labelers.nvidia.state import HEALTH
from nodefacts_core.node.ownership import APPROVED, HELD, read_risks

ERROR, WARNING = "error", "warning"
_AGENT = "the agent (or nfd-worker)"
_PCI = tuple(f"{FEATURE}pci-{name}.present" for name in ("10de", "0300_10de", "0302_10de"))
_OS = f"{FEATURE}system-os_release."
_NUMBERS = (
    *(".count", ".memory", ".replicas", ".major", ".minor", ".multiprocessors", ".gi", ".ci"),
    *(f".engines.{name}" for name in ("copy", "decoder", "encoder", "jpeg", "ofa")),
)
_DISCOVERED = tuple(NVIDIA + start for start in ("gpu.", "mig-", "cuda."))
# These share the system's memory, and NVML gives no size for it.
_UNIFIED_MEMORY = ("GB10", "Orin", "Thor", "Tegra")


@dataclass(frozen=True, slots=True)
class CheckFinding:
    code: str
    severity: str
    node: str
    message: str
    remedy: str


class CheckView(TypedDict):
    nodes: int
    errors: int
    warnings: int
    findings: list[CheckFinding]


# Yields the name of each node that has the fault, with a message.
Find = Callable[[Sequence[SchedulableNode]], Iterable[tuple[str, str]]]
# Yields a message for each such fault of one node.
FindOnNode = Callable[[SchedulableNode], Iterable[str]]


@dataclass(frozen=True, slots=True)
class Check:
    code: str
    severity: str
    find: Find
    remedy: str


def check(nodes: Sequence[SchedulableNode]) -> list[CheckFinding]:
    findings = [
        CheckFinding(one.code, one.severity, node, message, one.remedy)
        for one in CHECKS
        for node, message in one.find(nodes)
    ]
    return sorted(findings, key=lambda one: (one.severity, one.code, one.node))


def check_view(nodes: Sequence[SchedulableNode]) -> CheckView:
    findings = check(nodes)
    errors = sum(finding.severity == ERROR for finding in findings)
    return {
        "nodes": len(nodes),
        "errors": errors,
        "warnings": len(findings) - errors,
        "findings": findings,
    }


def each_node(find: FindOnNode, where: Callable[[SchedulableNode], bool] = lambda _: True) -> Find:
    return lambda nodes: ((node.name, text) for node in filter(where, nodes) for text in find(node))


def _is_control_plane(node: SchedulableNode) -> bool:
    return "node-role.kubernetes.io/control-plane" in node.labels


def _is_on_pci(node: SchedulableNode) -> bool:
    return any(node.labels.get(key) == "true" for key in _PCI)


def _has_gpu_labels(node: SchedulableNode) -> bool:
    return any(f"{GPU}.{name}" in node.labels for name in ("product", "count", "memory"))


def _has_gpu(node: SchedulableNode) -> bool:
    is_marked = node.labels.get(f"{GPU}.present") == "true"
    return _has_gpu_labels(node) or _is_on_pci(node) or is_marked or bool(_offered(node, GPU))


def _is_for_guests(node: SchedulableNode) -> bool:
    return node.labels.get(f"{GPU}.workload.config", "").startswith("vm-")


def _no_discovery_labels(node: SchedulableNode) -> Iterator[str]:
    labels = node.labels
    is_machine = (
        labels.get("kubernetes.io/os") != "windows" and labels.get("type") != "virtual-kubelet"
    )
    if is_machine and not any(key.startswith(FEATURE) for key in labels):
        yield f"it has no {FEATURE} label"


def _change_held(node: SchedulableNode) -> Iterator[str]:
    annotations = node.metadata.annotations
    for _, name in sorted(read_risks(annotations, HELD) - read_risks(annotations, APPROVED)):
        yield f"the brake holds a change of {unprefixed(name)}"


def _not_a_number(node: SchedulableNode) -> Iterator[str]:
    for key, value in sorted(node.labels.items()):
        is_number = key.startswith(_DISCOVERED) and key.endswith(_NUMBERS)
        # GPUs bound to vfio-pci have no driver, and GFD says so in these labels.
        has_no_driver = value == "unknown" and key.startswith(f"{NVIDIA}cuda.")
        if is_number and not has_no_driver and integer(value) is None:
            yield f"{key} is {value!r}"


def _pci_label_missing(node: SchedulableNode) -> Iterator[str]:
    if _has_gpu_labels(node) and not _is_on_pci(node):
        yield "it has GPU labels and no pci-10de.present"


def _gpu_labels_missing(node: SchedulableNode) -> Iterator[str]:
    needed = ["product", "count"]
    if not any(word in node.labels.get(f"{GPU}.product", "") for word in _UNIFIED_MEMORY):
        needed.append("memory")
    lacks = [f"gpu.{name}" for name in needed if f"{GPU}.{name}" not in node.labels]
    if lacks and not _is_for_guests(node):
        yield f"it has a GPU and lacks {', '.join(lacks)}"


def _gpu_unreadable(node: SchedulableNode) -> Iterator[str]:
    if node.labels.get(HEALTH) == "unknown" and not any(_gpu_labels_missing(node)):
        yield "NVML does not answer, so its GPU labels are old"


def _gpu_degraded(node: SchedulableNode) -> Iterator[str]:
    if node.labels.get(HEALTH) == "degraded":
        yield "a GPU is lost"


def _operator_label_missing(node: SchedulableNode) -> Iterator[str]:
    read = [f"{_OS}ID", f"{_OS}VERSION_ID", f"{FEATURE}kernel-version.full"]
    if node.labels.get(f"{_OS}ID") in ("rhel", "rocky", "ol"):
        read.append(f"{_OS}VERSION_ID.major")
    if lacks := [unprefixed(key) for key in read if key not in node.labels]:
        yield f"the GPU Operator needs {', '.join(lacks)}"


def _mig_invalid(node: SchedulableNode) -> Iterator[str]:
    if (product := node.labels.get(f"{GPU}.product", "")).endswith("MIG-INVALID"):
        yield f"gpu.product is {product}"


@dataclass(frozen=True, slots=True)
class _Offer:
    """One resource, as the labels describe it and as the device plugin offers it."""

    resource: str
    devices: int
    replicas: int
    allocatable: int | None
    # gpu.count includes the GPUs that are split by MIG, and leaves out a second model.
    may_be_fewer: bool
    may_be_more: bool


def _offers(node: SchedulableNode) -> Iterator[_Offer]:
    labels = node.labels
    has_no_driver = labels.get(f"{NVIDIA}cuda.driver-version.major") == "unknown"
    if has_no_driver or _is_for_guests(node) or any(_mig_invalid(node)):
        return
    counts = (key for key in labels if key.endswith(".count"))
    resources = sorted(
        key.removesuffix(".count")
        for key in counts
        if key.startswith((f"{GPU}.count", f"{NVIDIA}mig-"))
    )
    for resource in resources:
        devices = integer(labels[f"{resource}.count"])
        replicas = integer(labels.get(f"{resource}.replicas", "1"))
        if devices and replicas:
            yield _Offer(
                resource,
                devices,
                replicas,
                _offered(node, resource),
                may_be_fewer=resource == GPU and len(resources) > 1,
                may_be_more=resource == GPU and labels.get(f"{FEATURE}gpu-mixed") == "true",
            )


def _not_allocatable(node: SchedulableNode) -> Iterator[str]:
    for offer in _offers(node):
        if offer.allocatable is None and not offer.may_be_fewer:
            yield f"it does not offer {offer.resource}"


def _allocatable_mismatch(node: SchedulableNode) -> Iterator[str]:
    for offer in _offers(node):
        if offer.allocatable is None:
            continue
        expected = offer.devices * offer.replicas
        too_few = offer.allocatable < expected and not offer.may_be_fewer
        too_many = offer.allocatable > expected and not offer.may_be_more
        if too_few or too_many:
            count = f"{offer.resource.removeprefix(NVIDIA)}.count {offer.devices}"
            labelled = f"{count} x replicas {offer.replicas} is {expected}"
            yield f"{labelled}, but {offer.allocatable} are allocatable"


def _offered(node: SchedulableNode, resource: str) -> int | None:
    allocatable = node.status.allocatable
    amounts = [allocatable[n] for n in (resource, f"{resource}.shared") if n in allocatable]
    return sum(map(thousandths, amounts)) // UNIT if amounts else None


def driver_of(labels: Mapping[str, str]) -> str:
    older = (labels.get(f"{NVIDIA}cuda.driver.{part}") for part in ("major", "minor", "rev"))
    return labels.get(f"{NVIDIA}cuda.driver-version.full") or ".".join(filter(None, older))


def _as_numbers(version: str) -> list[int]:
    return [integer(part) or 0 for part in version.split(".")]


def _driver_skew(nodes: Sequence[SchedulableNode]) -> Iterator[tuple[str, str]]:
    models: dict[str, dict[str, str]] = {}
    for node in nodes:
        model = node.labels.get(f"{GPU}.product", "").removesuffix("-SHARED").partition("-MIG-")[0]
        if model and (driver := driver_of(node.labels)) and not driver.startswith("unknown"):
            models.setdefault(model, {})[node.name] = driver
    for model, drivers in models.items():
        tally = Counter(drivers.values())
        usual = max(tally, key=lambda version: (tally[version], _as_numbers(version)))
        others = f"{tally[usual]} of {len(drivers)} {model} nodes have {usual}"
        for name, driver in drivers.items():
            if driver != usual:
                yield name, f"driver {driver}, while {others}"


_RUN_THE_AGENT = f"Check that {_AGENT} runs on the node and tolerates its taints."
CHECKS = (
    Check(
        "no-discovery-labels",
        ERROR,
        each_node(_no_discovery_labels, where=lambda node: not _is_control_plane(node)),
        _RUN_THE_AGENT,
    ),
    # NFD's worker does not run on the control plane by default.
    Check(
        "no-discovery-labels",
        WARNING,
        each_node(_no_discovery_labels, where=_is_control_plane),
        _RUN_THE_AGENT,
    ),
    Check(
        "gpu-labels-missing",
        ERROR,
        each_node(_gpu_labels_missing, where=_has_gpu),
        "Check that the driver is installed, and that the GPU agent (or GFD) runs there; "
        "`nodefacts explain NODE gpu.product` says which.",
    ),
    Check(
        "not-a-number",
        ERROR,
        each_node(_not_a_number),
        "Gt and Lt skip such a node. Find the label's owner with `nodefacts explain`.",
    ),
    Check(
        "pci-label-missing",
        ERROR,
        each_node(_pci_label_missing),
        "The GPU Operator removes the driver from such a node. Make sources.pci cover class 03 "
        "with the label field vendor, or remove the GPU labels if they are stale.",
    ),
    Check(
        "operator-label-missing",
        WARNING,
        each_node(_operator_label_missing, where=_has_gpu),
        "The GPU Operator picks the driver image by it. Check the node's /etc/os-release and "
        "core.labelSources, or set the label by hand.",
    ),
    Check(
        "mig-invalid",
        ERROR,
        each_node(_mig_invalid),
        "Give every GPU the same MIG profile, or use migStrategy mixed.",
    ),
    Check(
        "allocatable-mismatch",
        ERROR,
        each_node(_allocatable_mismatch, where=_has_gpu),
        "Look for a failed GPU, and give the device plugin and the labeller the same MIG and "
        "sharing configuration.",
    ),
    Check(
        "gpu-not-allocatable",
        WARNING,
        each_node(_not_allocatable, where=_has_gpu),
        "Check that the device plugin runs there. With DRA this is expected.",
    ),
    Check(
        "driver-skew",
        WARNING,
        _driver_skew,
        "Finish the driver upgrade, or select on nvidia.com/cuda.driver-version.major.",
    ),
    Check(
        "gpu-degraded",
        ERROR,
        each_node(_gpu_degraded, where=_has_gpu),
        "`nodefacts explain NODE gpu-health` names the GPU. Look for Xid errors.",
    ),
    Check(
        "gpu-unreadable",
        WARNING,
        each_node(_gpu_unreadable, where=_has_gpu),
        "`nodefacts explain NODE gpu-health` says why. Check the driver.",
    ),
    Check(
        "change-held",
        WARNING,
        each_node(_change_held),
        "If the change is intended, run `nodefacts approve`; otherwise undo its cause.",
    ),
)
REMEDIES = {one.code: one.remedy for one in CHECKS}
