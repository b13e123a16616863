"""What a Node itself says of its hardware's faults, for a reader that has no master to ask."""

from collections.abc import Iterator

from nodefacts_core.base.text import integer
from nodefacts_core.health.label_names import HEALTH, RDMA_HEALTH, REMEDY
from nodefacts_core.health.verdicts import Status
from nodefacts_core.kube.objects import ExplainedCondition, SchedulableNode
from nodefacts_core.kube.syntax import FEATURE
from nodefacts_core.labelers.accelerators import PREFIX as ACCELERATOR
from nodefacts_core.node.model import FALSE, SIGNATURE
from nodefacts_core.reports.gpu_account import GpuAccount


def gpu_degraded(account: GpuAccount) -> Iterator[str]:
    node = account.node
    if node.labels.get(HEALTH) != Status.DEGRADED:
        return
    of_gpus = (one for one in _failed(node) if not _is_of_ports(one))
    # These reasons are only given for GPUs, and their messages name the fault too.
    doubted = (one for one in node.status.conditions if one.reason in ("Unbacked", "Unverified"))
    if condition := next(of_gpus, None) or next(doubted, None):
        yield condition.message.removeprefix(SIGNATURE)
        return
    parts = ["a check of its GPUs fails"]
    on_pci, answering = _nvidia_cards(node), account.counted
    if on_pci and answering is not None and answering < on_pci:
        parts.append(f"PCI has {on_pci} GPUs and NVML lists {answering}")
    if remedy := node.labels.get(REMEDY):
        parts.append(f"remedy: {remedy}")
    yield "; ".join(parts)


def rdma_degraded(node: SchedulableNode) -> Iterator[str]:
    if node.labels.get(RDMA_HEALTH) != Status.DEGRADED:
        return
    if condition := next(filter(_is_of_ports, _failed(node)), None):
        yield condition.message.removeprefix(SIGNATURE)
    else:
        yield "a check of its RDMA ports fails"


def gpu_unreadable(node: SchedulableNode) -> Iterator[str]:
    if node.labels.get(HEALTH) == Status.UNKNOWN:
        driver = "amdgpu" if node.labels.get(f"{ACCELERATOR}vendor") == "amd" else "NVML"
        yield (
            f"{driver} does not answer or the node's agent does not report, so the GPU labels may "
            "be out of date"
        )


def rdma_unreadable(node: SchedulableNode) -> Iterator[str]:
    if node.labels.get(RDMA_HEALTH) == Status.UNKNOWN:
        yield "the node's RDMA ports cannot be read, or its agent does not report"


def _nvidia_cards(node: SchedulableNode) -> int | None:
    """Counts the cards by the labels. It gives None where those count only some of them."""
    is_uniform = node.labels.get(f"{FEATURE}gpu-mixed") != "true"
    if node.labels.get(f"{ACCELERATOR}vendor") == "nvidia" and is_uniform:
        return integer(node.labels.get(f"{ACCELERATOR}count", ""))
    return None


def _failed(node: SchedulableNode) -> Iterator[ExplainedCondition]:
    conditions = node.status.conditions
    return (one for one in conditions if one.status == FALSE and one.message.startswith(SIGNATURE))


def _is_of_ports(condition: ExplainedCondition) -> bool:
    """The type is the user's choice, but the reason is the name of a check."""
    return condition.reason.startswith("Port")
