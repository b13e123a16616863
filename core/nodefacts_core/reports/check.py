"""The table of checks: faults in Nodes' labels, whoever wrote them. It needs no master."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypedDict

from nodefacts_core.facts.model import Facts
from nodefacts_core.kube.dra import NO_DRA, DraObjects
from nodefacts_core.kube.objects import SchedulableNode
from nodefacts_core.kube.scope import scope_of
from nodefacts_core.maintenance.takeover import LEAVE_NFD
from nodefacts_core.reports import label_faults, stuck
from nodefacts_core.reports.gpu_account import GpuAccount, account_of
from nodefacts_core.reports.node_faults import (
    gpu_degraded,
    rdma_degraded,
    rdma_unreadable,
)
from nodefacts_core.reports.offers import (
    allocatable_mismatch,
    mig_invalid,
    not_allocatable,
    not_in_slices,
    offered_twice,
    tainted,
)
from nodefacts_core.waiting.matcher import Matcher
from nodefacts_core.waiting.roster import LiveWorkload
from nodefacts_core.waiting.strandings import Strandings
from nodefacts_core.waiting.supply import with_unstated

ERROR, WARNING = "error", "warning"
_AGENT = "the agent (or nfd-worker)"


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
    covered = (
        node for node in nodes if label_faults.has_discovery_labels(node) or scope.covers(node)
    )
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
        each_node(
            label_faults.no_discovery_labels,
            where=lambda node: not label_faults.is_control_plane(node),
        ),
        _RUN_THE_AGENT,
    ),
    # NFD's worker does not run on the control plane by default.
    NodeCheck(
        "no-discovery-labels",
        WARNING,
        each_node(label_faults.no_discovery_labels, where=label_faults.is_control_plane),
        _RUN_THE_AGENT,
    ),
    NodeCheck(
        "gpu-labels-missing",
        ERROR,
        each_node(label_faults.gpu_labels_missing, where=label_faults.has_gpu),
        "Check that the driver is installed, and that the GPU agent (or GFD) runs there; "
        "`nodefacts explain NODE gpu.product` says what is missing.",
    ),
    NodeCheck(
        "not-a-number",
        ERROR,
        each_node(label_faults.not_a_number),
        "The selector operators Gt and Lt never match such a node. Find the label's owner with "
        "`nodefacts explain`.",
    ),
    NodeCheck(
        "pci-label-missing",
        ERROR,
        each_node(label_faults.pci_label_missing),
        "The GPU Operator removes the driver from such a node. Make sources.pci cover class 03 "
        "with the label field vendor, or remove the GPU labels if they are stale.",
    ),
    NodeCheck(
        "operator-label-missing",
        WARNING,
        each_node(label_faults.operator_label_missing, where=label_faults.has_gpu),
        "The GPU Operator picks the driver image by these labels. Check the node's "
        "/etc/os-release and core.labelSources, or set the label by hand.",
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
        "Look for a failed GPU, and give the device plugin and nodefacts the same MIG and "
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
        "The workload's next pod will stay Pending. Change what the workload selects or asks for, "
        "or undo the node's change; `nodefacts why KIND/NAME -n NAMESPACE` shows what the nodes "
        "have now.",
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
        "Such a GPU can run nothing. Create MIG instances, for example with "
        "nvidia.com/mig.config, or turn MIG off; `nodefacts inventory gpus` shows each GPU's MIG "
        "mode.",
    ),
    NodeCheck(
        "partitions-differ",
        ERROR,
        each_node(stuck.partitions_differ),
        "The node has no label for that mode, so pods that select on it stay away. Give all cards "
        "one mode with `amd-smi set`; `nodefacts inventory gpus` shows each card's mode.",
    ),
    NodeCheck(
        "driver-upgrade-failed",
        ERROR,
        each_node(stuck.driver_upgrade_failed),
        "The GPU Operator leaves the node cordoned. Read the log of its driver pod there, fix the "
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
        "The GPU Operator's pods stay off the node while these labels are paused. If no MIG "
        "change or driver upgrade is under way, set those labels to true.",
    ),
    NodeCheck("two-owners", ERROR, each_node(label_faults.two_owners), LEAVE_NFD),
    NodeCheck(
        "driver-skew",
        WARNING,
        lambda checked: label_faults.driver_skew(checked.accounts),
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
        each_node(label_faults.old_gpu_labels),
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
        each_node(label_faults.registered_value_replaced),
        "A pod that selects on the old value makes an autoscaler add nodes that it never fits. "
        "Correct the node pool's labels; `nodefacts labels --node NODE --stable` prints them.",
    ),
    NodeCheck(
        "change-held",
        WARNING,
        each_node(label_faults.change_held),
        "If the change is intended, run `nodefacts approve`; otherwise undo its cause.",
    ),
)
