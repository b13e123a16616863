"""Changes of MIG, partitions and drivers that have failed or not ended, as a Node's labels show."""

from collections.abc import Iterator

from nodefacts_core.base.text import some
from nodefacts_core.kube.objects import SchedulableNode
from nodefacts_core.kube.resources import GPU
from nodefacts_core.kube.syntax import NVIDIA
from nodefacts_core.labelers.amd.labeler import PARTITIONS_MIXED
from nodefacts_core.labelers.nvidia.mig_state import MIG_EMPTY, MIG_PENDING
from nodefacts_core.labelers.nvidia.operator import paused_operands

_MIG_STATE, _UPGRADE = f"{NVIDIA}mig.config.state", f"{NVIDIA}gpu-driver-upgrade-state"
_MODE_STATES = (f"{NVIDIA}vgpu.config.state", f"{NVIDIA}cc.mode.state")
# A node in one of these is not being worked on. With upgrade-required it only waits for its turn.
_UPGRADE_AT_REST = ("", "upgrade-done", "upgrade-required", "upgrade-failed")


def mig_change_failed(node: SchedulableNode) -> Iterator[str]:
    if node.labels.get(_MIG_STATE) == "failed":
        yield f"{_mig_change(node)} has failed (mig.config.state=failed)"


def mig_change_pending(node: SchedulableNode) -> Iterator[str]:
    if (state := node.labels.get(_MIG_STATE)) in ("pending", "rebooting"):
        yield f"{_mig_change(node)} has not ended (mig.config.state={state})"
    elif node.labels.get(MIG_PENDING) == "true":
        yield "a GPU's new MIG mode is pending, and waits for a reset"


def _mig_change(node: SchedulableNode) -> str:
    wanted = node.labels.get(f"{NVIDIA}mig.config")
    return f"the MIG change to {wanted}" if wanted else "a MIG change"


def mig_without_instances(node: SchedulableNode) -> Iterator[str]:
    labels = node.labels
    # mig-manager destroys the old instances before it makes the new ones.
    if labels.get(_MIG_STATE) in ("pending", "rebooting"):
        return
    # GFD shows it only under the strategy mixed, and only if no GPU has an instance.
    is_all_split = (labels.get(f"{NVIDIA}mig.strategy"), labels.get(f"{GPU}.replicas")) == (
        "mixed",
        "0",
    )
    if labels.get(MIG_EMPTY) == "true" or (
        is_all_split and not any(key.startswith(f"{NVIDIA}mig-") for key in labels)
    ):
        yield "a GPU has MIG on and no instances"


def partitions_differ(node: SchedulableNode) -> Iterator[str]:
    if node.labels.get(PARTITIONS_MIXED) == "true":
        yield "the node's AMD cards differ in their compute or memory partition"


def driver_upgrade_failed(node: SchedulableNode) -> Iterator[str]:
    if node.labels.get(_UPGRADE) == "upgrade-failed":
        yield "the driver's upgrade has failed (gpu-driver-upgrade-state=upgrade-failed)"


def driver_upgrade_unfinished(node: SchedulableNode) -> Iterator[str]:
    if (state := node.labels.get(_UPGRADE, "")) not in _UPGRADE_AT_REST:
        yield f"the driver's upgrade has not ended (gpu-driver-upgrade-state={state})"


def mode_change_failed(node: SchedulableNode) -> Iterator[str]:
    for key in _MODE_STATES:
        if node.labels.get(key) == "failed":
            yield f"a change of its GPUs' mode has failed ({key.removeprefix(NVIDIA)}=failed)"


def operands_paused(node: SchedulableNode) -> Iterator[str]:
    """A pause is left out where another finding names the change that it is for."""
    causes = (
        mig_change_failed,
        mig_change_pending,
        driver_upgrade_failed,
        driver_upgrade_unfinished,
        mode_change_failed,
    )
    if (paused := paused_operands(node.labels)) and not any(any(one(node)) for one in causes):
        yield f"the labels {some([key.removeprefix(NVIDIA) for key in paused])} are paused"
