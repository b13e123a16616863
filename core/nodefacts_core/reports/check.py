"""The table of checks: faults in Nodes' labels, whoever wrote them. It needs no master."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple, TypedDict

from nodefacts_core.base.text import integer
from nodefacts_core.facts.model import Facts
from nodefacts_core.kube.dra import NO_DRA, DraObjects
from nodefacts_core.kube.objects import SchedulableNode
from nodefacts_core.kube.resources import GPU
from nodefacts_core.kube.scope import scope_of
from nodefacts_core.kube.syntax import FEATURE, NVIDIA, unprefixed
from nodefacts_core.maintenance.takeover import LEAVE_NFD, still_nfds
from nodefacts_core.node.ownership import APPROVED, HELD, OURS, read_lists, read_risks
from nodefacts_core.node.registration import read_registration
from nodefacts_core.reports import stuck
from nodefacts_core.reports.gpu_account import GpuAccount, account_of
from nodefacts_core.reports.node_faults import (
    gpu_degraded,
    gpu_unreadable,
    rdma_degraded,
    rdma_unreadable,
)
from nodefacts_core.reports.offers import (
    allocatable_mismatch,
    is_for_guests,
    mig_invalid,
    not_allocatable,
    not_in_slices,
    offered,
    offered_twice,
    tainted,
)
from nodefacts_core.waiting.matcher import Matcher
from nodefacts_core.waiting.roster import LiveWorkload
from nodefacts_core.waiting.strandings import Strandings
from nodefacts_core.waiting.supply import with_unstated

ERROR, WARNING = "error", "warning"
_AGENT = "the agent (or nfd-worker)"
_PCI = tuple(f"{FEATURE}pci-{name}.present" for name in ("10de", "0300_10de", "0302_10de"))
_OS = f"{FEATURE}system-os_release."
_OPENSHIFT_OS = "node.openshift.io/os_id"
_NUMBERS = (
    *(".count", ".memory", ".replicas", ".major", ".minor", ".multiprocessors", ".gi", ".ci"),
    *(f".engines.{name}" for name in ("copy", "decoder", "encoder", "jpeg", "ofa")),
)
_DISCOVERED = tuple(NVIDIA + start for start in ("gpu.", "mig-", "cuda."))
_TEGRA = ("Orin", "Thor", "Tegra", "Xavier")
# These share the system's memory, and NVML gives no size for it.
_UNIFIED_MEMORY = ("GB10", *_TEGRA)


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


class Checked(NamedTuple):
    # One for each Node that should have labels.
    accounts: Sequence[GpuAccount]
    nodes: Sequence[SchedulableNode]
    workloads: Sequence[LiveWorkload]


# Yields the name of each node that has the fault, with a message.
Find = Callable[[Checked], Iterable[tuple[str, str]]]
# Yields a message for each such fault of one node.
FindOnNode = Callable[[SchedulableNode], Iterable[str]]


@dataclass(frozen=True, slots=True)
class NodeCheck:
    code: str
    severity: str
    find: Find
    remedy: str


def check(
    nodes: Sequence[SchedulableNode],
    dra: DraObjects = NO_DRA,
    workloads: Sequence[LiveWorkload] = (),
    facts: Mapping[str, Facts] | None = None,
) -> CheckView:
    """`facts`, by node, let a finding name the GPU that is missing."""
    scope = scope_of(live.workload for live in workloads)
    # A Node outside the scope counts if it has labels all the same, as from NFD.
    covered = (node for node in nodes if _has_discovery_labels(node) or scope.covers(node))
    accounts = [account_of(node, dra, (facts or {}).get(node.name)) for node in covered]
    findings = [
        CheckFinding(one.code, one.severity, node, message, one.remedy)
        for one in CHECKS
        for node, message in one.find(Checked(accounts, nodes, workloads))
    ]
    errors = sum(1 for finding in findings if finding.severity == ERROR)
    return {
        "nodes": len(accounts),
        "errors": errors,
        "warnings": len(findings) - errors,
        "findings": sorted(findings, key=lambda one: (one.severity, one.code, one.node)),
    }


def each_node(find: FindOnNode, where: Callable[[SchedulableNode], bool] = lambda _: True) -> Find:
    return each_account(lambda account: find(account.node) if where(account.node) else ())


def each_account(find: Callable[[GpuAccount], Iterable[str]]) -> Find:
    return lambda checked: ((one.node.name, text) for one in checked.accounts for text in find(one))


def _is_control_plane(node: SchedulableNode) -> bool:
    return "node-role.kubernetes.io/control-plane" in node.labels


def _is_on_pci(node: SchedulableNode) -> bool:
    return any(node.labels.get(key) == "true" for key in _PCI)


def _has_gpu_labels(node: SchedulableNode) -> bool:
    return any(f"{GPU}.{name}" in node.labels for name in ("product", "count", "memory"))


def _has_gpu(node: SchedulableNode) -> bool:
    is_marked = node.labels.get(f"{GPU}.present") == "true"
    return _has_gpu_labels(node) or _is_on_pci(node) or is_marked or bool(offered(node, GPU))


def _no_discovery_labels(node: SchedulableNode) -> Iterator[str]:
    if not _has_discovery_labels(node):
        yield f"it has no {FEATURE} label"


def _has_discovery_labels(node: SchedulableNode) -> bool:
    return any(key.startswith(FEATURE) for key in node.labels)


def _registered_value_replaced(node: SchedulableNode) -> Iterator[str]:
    for key, theirs in read_registration(node.metadata.annotations).replaced.items():
        if (ours := node.labels.get(key, theirs)) != theirs:
            yield f"it was registered with {key}={theirs}, and nodefacts has made that {ours}"


def _change_held(node: SchedulableNode) -> Iterator[str]:
    annotations = node.metadata.annotations
    for _, name in sorted(read_risks(annotations, HELD) - read_risks(annotations, APPROVED)):
        yield f"the brake holds a change of {unprefixed(name)}"


def _not_a_number(node: SchedulableNode) -> Iterator[str]:
    labels = node.labels
    for key in _numeric_keys(tuple(labels)):
        value = labels[key]
        # GPUs bound to vfio-pci have no driver, and GFD says so in these labels.
        has_no_driver = value == "unknown" and key.startswith(f"{NVIDIA}cuda.")
        if not has_no_driver and not _is_integer(value):
            yield f"{key} is {value!r}"


# Thousands of Nodes have a few sets of keys between them, and few values.
@lru_cache(maxsize=256)
def _numeric_keys(keys: tuple[str, ...]) -> list[str]:
    return sorted(key for key in keys if key.startswith(_DISCOVERED) and key.endswith(_NUMBERS))


@lru_cache(maxsize=256)
def _is_integer(value: str) -> bool:
    return integer(value) is not None


def _pci_label_missing(node: SchedulableNode) -> Iterator[str]:
    labels = node.labels
    # A Jetson's GPU is not on PCI, and WSL shows Microsoft's device in its place.
    product = labels.get(f"{GPU}.product", "")
    is_tegra = f"{FEATURE}gpu-tegra" in labels or any(word in product for word in _TEGRA)
    is_wsl = "microsoft" in labels.get(f"{FEATURE}kernel-version.full", "").lower()
    if _has_gpu_labels(node) and not (_is_on_pci(node) or is_tegra or is_wsl):
        yield "it has GPU labels and no pci-10de.present"


def _two_owners(node: SchedulableNode) -> Iterator[str]:
    annotations = node.metadata.annotations
    if read_lists(annotations, OURS) and (message := still_nfds(annotations)):
        yield message


def _gpu_labels_missing(node: SchedulableNode) -> Iterator[str]:
    needed = ["product", "count"]
    if not any(word in node.labels.get(f"{GPU}.product", "") for word in _UNIFIED_MEMORY):
        needed.append("memory")
    lacks = [f"gpu.{name}" for name in needed if f"{GPU}.{name}" not in node.labels]
    if lacks and not is_for_guests(node):
        yield f"it has a GPU and lacks {', '.join(lacks)}"


def _gpu_unreadable(node: SchedulableNode) -> Iterator[str]:
    # Where the labels are missing, that finding says it.
    if not (_has_gpu(node) and any(_gpu_labels_missing(node))):
        yield from gpu_unreadable(node)


def _operator_label_missing(node: SchedulableNode) -> Iterator[str]:
    read = [f"{_OS}ID", f"{_OS}VERSION_ID", f"{FEATURE}kernel-version.full"]
    if node.labels.get(f"{_OS}ID") in ("rhel", "rocky", "ol"):
        read.append(f"{_OS}VERSION_ID.major")
    # OpenShift 4.19 and later give the ID of RHEL, so the node's own label tells them apart.
    if node.labels.get(f"{_OS}ID") == "rhcos" or node.labels.get(_OPENSHIFT_OS) == "rhcos":
        read.append(f"{_OS}OSTREE_VERSION")
    if lacks := [unprefixed(key) for key in read if key not in node.labels]:
        yield f"the GPU Operator needs {', '.join(lacks)}"


def driver_of(labels: Mapping[str, str]) -> str:
    older = (labels.get(f"{NVIDIA}cuda.driver.{part}") for part in ("major", "minor", "rev"))
    return labels.get(f"{NVIDIA}cuda.driver-version.full") or ".".join(filter(None, older))


def _as_numbers(version: str) -> list[int]:
    return [integer(part) or 0 for part in version.split(".")]


def _driver_skew(checked: Checked) -> Iterator[tuple[str, str]]:
    models: dict[str, dict[str, str]] = {}
    for node in (account.node for account in checked.accounts):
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


def _stranded(checked: Checked) -> Iterator[tuple[str, str]]:
    strandings = Strandings(Matcher(with_unstated(checked.nodes, checked.workloads)))
    for live in checked.workloads:
        if stranding := strandings.of(live):
            named = f"{live.workload.title} in namespace {live.name.namespace}"
            yield stranding.node, f"no node suits {named} any more: {stranding}"


_RUN_THE_AGENT = f"Check that {_AGENT} runs on the node and tolerates its taints."
CHECKS = (
    NodeCheck(
        "no-discovery-labels",
        ERROR,
        each_node(_no_discovery_labels, where=lambda node: not _is_control_plane(node)),
        _RUN_THE_AGENT,
    ),
    # NFD's worker does not run on the control plane by default.
    NodeCheck(
        "no-discovery-labels",
        WARNING,
        each_node(_no_discovery_labels, where=_is_control_plane),
        _RUN_THE_AGENT,
    ),
    NodeCheck(
        "gpu-labels-missing",
        ERROR,
        each_node(_gpu_labels_missing, where=_has_gpu),
        "Check that the driver is installed, and that the GPU agent (or GFD) runs there; "
        "`nodefacts explain NODE gpu.product` says which.",
    ),
    NodeCheck(
        "not-a-number",
        ERROR,
        each_node(_not_a_number),
        "Gt and Lt skip such a node. Find the label's owner with `nodefacts explain`.",
    ),
    NodeCheck(
        "pci-label-missing",
        ERROR,
        each_node(_pci_label_missing),
        "The GPU Operator removes the driver from such a node. Make sources.pci cover class 03 "
        "with the label field vendor, or remove the GPU labels if they are stale.",
    ),
    NodeCheck(
        "operator-label-missing",
        WARNING,
        each_node(_operator_label_missing, where=_has_gpu),
        "The GPU Operator picks the driver image by it. Check the node's /etc/os-release and "
        "core.labelSources, or set the label by hand.",
    ),
    NodeCheck(
        "mig-invalid",
        ERROR,
        each_node(mig_invalid),
        "Give every GPU the same MIG profile, or use migStrategy mixed.",
    ),
    NodeCheck(
        "allocatable-mismatch",
        ERROR,
        each_account(allocatable_mismatch),
        "Look for a failed GPU, and give the device plugin and the labeller the same MIG and "
        "sharing configuration.",
    ),
    NodeCheck(
        "gpu-not-allocatable",
        WARNING,
        each_account(not_allocatable),
        "Check that the device plugin or the DRA driver runs there. With DRA, a file for "
        "--from-file needs the ResourceSlices too.",
    ),
    NodeCheck(
        "gpu-not-in-slices",
        ERROR,
        each_account(not_in_slices),
        "Look for Xid errors of that GPU, and read the log of the DRA driver's pod on the node.",
    ),
    NodeCheck(
        "gpu-offered-twice",
        ERROR,
        each_account(offered_twice),
        "Two pods can be given the same GPU. Run the device plugin or the DRA driver there, "
        "not both.",
    ),
    NodeCheck(
        "gpu-tainted",
        ERROR,
        each_account(partial(tainted, effects=("NoSchedule", "NoExecute"))),
        "No new claim gets that device. The log of the DRA driver's pod on the node says why.",
    ),
    NodeCheck(
        "gpu-tainted",
        WARNING,
        each_account(partial(tainted, effects=("None",))),
        "Claims still get that device. The log of the DRA driver's pod on the node says why.",
    ),
    NodeCheck(
        "stranded-workload",
        ERROR,
        _stranded,
        "Its next pod stays Pending. Change what it selects or asks for, or undo the node's "
        "change; `nodefacts why KIND/NAME -n NAMESPACE` shows what the nodes have now.",
    ),
    NodeCheck(
        "mig-change-failed",
        ERROR,
        each_node(stuck.mig_change_failed),
        "Read the log of nvidia-mig-manager on the node. Correct nvidia.com/mig.config, or end the "
        "programs that hold the GPUs, and set the label again.",
    ),
    NodeCheck(
        "mig-change-pending",
        WARNING,
        each_node(stuck.mig_change_pending),
        "A new MIG mode takes effect when the GPU is reset. If this lasts, drain the node and "
        "reboot it, and read the log of nvidia-mig-manager if it runs there.",
    ),
    NodeCheck(
        "mig-no-instances",
        ERROR,
        each_node(stuck.mig_without_instances),
        "Such a GPU can run nothing. Make instances, as with nvidia.com/mig.config, or turn MIG "
        "off; `nodefacts inventory gpus` shows each GPU's.",
    ),
    NodeCheck(
        "partitions-differ",
        ERROR,
        each_node(stuck.partitions_differ),
        "The node has no label for that mode, so pods that select on it stay away. Give all cards "
        "one mode with `amd-smi set`; `nodefacts inventory gpus` shows each card's.",
    ),
    NodeCheck(
        "driver-upgrade-failed",
        ERROR,
        each_node(stuck.driver_upgrade_failed),
        "The GPU Operator leaves the node cordoned. Read the log of its driver pod there, mend the "
        "cause, and set the label to upgrade-required.",
    ),
    NodeCheck(
        "driver-upgrade-unfinished",
        WARNING,
        each_node(stuck.driver_upgrade_unfinished),
        "If this lasts, look for pods that keep the node from draining, and read the log of the "
        "GPU Operator.",
    ),
    NodeCheck(
        "mode-change-failed",
        ERROR,
        each_node(stuck.mode_change_failed),
        "Read the log of the vGPU device manager or of the confidential computing manager on the "
        "node, and set the wanted label again.",
    ),
    NodeCheck(
        "operands-paused",
        WARNING,
        each_node(stuck.operands_paused),
        "Their pods stay off the node. If no MIG change or driver upgrade is under way, set those "
        "labels to true.",
    ),
    NodeCheck("two-owners", ERROR, each_node(_two_owners), LEAVE_NFD),
    NodeCheck(
        "driver-skew",
        WARNING,
        _driver_skew,
        "Finish the driver upgrade, or select on nvidia.com/cuda.driver-version.major.",
    ),
    NodeCheck(
        "gpu-degraded",
        ERROR,
        each_account(gpu_degraded),
        "`nodefacts health NODE` names the GPU, the fault and the next step.",
    ),
    NodeCheck(
        "rdma-degraded",
        ERROR,
        each_node(rdma_degraded),
        "`nodefacts health NODE` names the port, the fault and the next step.",
    ),
    NodeCheck(
        "gpu-unreadable",
        WARNING,
        each_node(_gpu_unreadable),
        "`nodefacts explain NODE gpu-health` says why. Check the driver.",
    ),
    NodeCheck(
        "rdma-unreadable",
        WARNING,
        each_node(rdma_unreadable),
        "`nodefacts explain NODE rdma-health` says why. Check the adapters' driver.",
    ),
    NodeCheck(
        "registered-value-replaced",
        WARNING,
        each_node(_registered_value_replaced),
        "A pod that selects on the old value makes an autoscaler add nodes that it never fits. "
        "Correct the node pool's labels; `nodefacts labels --node NODE --stable` prints them.",
    ),
    NodeCheck(
        "change-held",
        WARNING,
        each_node(_change_held),
        "If the change is intended, run `nodefacts approve`; otherwise undo its cause.",
    ),
)
