"""The parts of a Kubernetes Node that matter here."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from nodefacts_core.kube.objects import Meta, NodeSpec, NodeStatus, SchedulableNode, Taint
from nodefacts_core.node.outputs import Kind, OutputKey

# The statuses of a condition.
TRUE, FALSE, UNKNOWN = "True", "False", "Unknown"
# Every message of our conditions starts with this.
SIGNATURE = "nodefacts: "
CLIQUE = "nvidia.com/gpu.clique"


@dataclass(frozen=True, slots=True)
class Condition:
    status: str
    reason: str
    message: str
    # lastTransitionTime, from which a repair controller times its patience.
    since: str = field(default="", compare=False)

    def __str__(self) -> str:
        return f"{self.status}: {self.message.removeprefix(SIGNATURE)}"

    def as_json(self, name: str) -> dict[str, str]:
        return {
            "type": name,
            "status": self.status,
            "reason": self.reason,
            "message": self.message,
            "lastTransitionTime": self.since,
        }


# Shared, since most Nodes have none.
NO_CONDITIONS: Mapping[str, Condition] = {}


@dataclass(frozen=True, slots=True)
class LabelledNode:
    name: str = ""
    uid: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    # Whole, because a patch replaces the list and must give other owners' taints back unchanged.
    taints: Sequence[Mapping[str, Any]] = ()
    capacity: Mapping[str, str] = field(default_factory=dict)
    # Kubelets bump this all day, so it is no part of "has this Node changed".
    version: str = field(default="", compare=False)
    # The labels under kubernetes.io that we list, and that managedFields says we or NFD wrote.
    written_by_us: frozenset[str] = field(default=frozenset(), compare=False)
    # managedFields says that NVIDIA's DRA driver gave CLIQUE its value.
    has_dra_clique: bool = field(default=False, compare=False)
    # The conditions that we list as ours, by type, and the types of others but the kubelet's.
    conditions: Mapping[str, Condition] = field(default_factory=lambda: NO_CONDITIONS)
    other_conditions: tuple[str, ...] = ()
    # These two decide no label. They only tell whether the node suits a workload.
    allocatable: tuple[tuple[str, str], ...] = field(default=(), compare=False)
    is_cordoned: bool = field(default=False, compare=False)
    # The kubelet's word. It tells whether a Node that was made again is the same running machine.
    boot_id: str = field(default="", compare=False)

    def values(self, kind: Kind) -> Mapping[str, str]:
        match kind:
            case Kind.LABEL:
                return self.labels
            case Kind.ANNOTATION:
                return self.annotations
            case Kind.RESOURCE:
                return self.capacity
            case Kind.TAINT:
                return {taint_key(taint): taint.get("value") or "" for taint in self.taints}
            case Kind.CONDITION:
                return {name: str(condition) for name, condition in self.conditions.items()}

    def value(self, key: OutputKey) -> str | None:
        return self.values(key.kind).get(key.name)


def as_schedulable(node: LabelledNode) -> SchedulableNode:
    return SchedulableNode(
        metadata=Meta(name=node.name, labels=cast(dict[str, str], node.labels)),
        spec=NodeSpec(taints=taints_of(node), unschedulable=node.is_cordoned),
        status=NodeStatus(allocatable=dict(node.allocatable)),
    )


def taints_of(node: LabelledNode) -> tuple[Taint, ...]:
    return tuple(
        Taint(key=one["key"], value=one.get("value") or "", effect=one["effect"])
        for one in node.taints
    )


def taint_key(taint: Mapping[str, Any]) -> str:
    return f"{taint.get('key')}:{taint.get('effect')}"
