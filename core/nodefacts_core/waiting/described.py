"""The GPU resources that a node's labels describe. Its device plugin follows in its time."""

from collections.abc import Iterable

from nodefacts_core.kube.objects import SchedulableNode
from nodefacts_core.kube.syntax import NVIDIA
from nodefacts_core.node.label_changes import LabelChange
from nodefacts_core.placement.slots import capacity_of

_SHARED = ".shared"


def count_key(resource: str) -> str:
    return f"{resource.removesuffix(_SHARED)}.count"


def replicas_key(resource: str) -> str:
    return f"{resource.removesuffix(_SHARED)}.replicas"


def describes(node: SchedulableNode, resource: str) -> bool:
    """GPUs that are all split by MIG keep their count, and have no replicas."""
    return count_key(resource) in node.labels and node.labels.get(replicas_key(resource)) != "0"


def is_of_resources(change: LabelChange) -> bool:
    return any(
        key.startswith(NVIDIA) and key.endswith((".count", ".replicas")) for key in change.values
    )


def offers_what_has_gone(node: SchedulableNode, changes: Iterable[LabelChange]) -> bool:
    """Whether the device plugin has yet to follow these changes of the node's labels."""
    keys = {key for change in changes for key in change.values}
    return any(
        keys & {count_key(resource), replicas_key(resource)} and not describes(node, resource)
        for resource in node.status.allocatable
        if capacity_of(node, resource)
    )
