"""Which Nodes should have an agent: one answer for the chart, the reports and the metrics."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from nodefacts_core.kube.constraints import label_obstacle, lasting_taints, tolerates
from nodefacts_core.kube.objects import Meta, PodSpec, SchedulableNode
from nodefacts_core.kube.syntax import FEATURE
from nodefacts_core.kube.workloads import Workload

# The labels of Nodes that are no machines. The chart keeps the agents off them by this table.
NO_MACHINE = {"eks.amazonaws.com/compute-type": "fargate", "type": "virtual-kubelet"}
_OS = "kubernetes.io/os"
_NAME, _COMPONENT = "app.kubernetes.io/name", "app.kubernetes.io/component"


def is_agents(daemon_set_labels: Mapping[str, str]) -> bool:
    is_ours = daemon_set_labels.get(_NAME) == "nodefacts"
    return is_ours and daemon_set_labels.get(_COMPONENT) in ("agent", "gpu-agent")


@dataclass(frozen=True, slots=True)
class Scope:
    # What the agents' DaemonSets ask of a Node. Empty where agents are run in some other way.
    agents: tuple[PodSpec, ...] = ()

    def covers(self, node: SchedulableNode) -> bool:
        # Every kubelet sets the label, so a Node without it has only just been made.
        labels = {_OS: "linux", **node.labels}
        if labels[_OS] != "linux" or any(labels.get(k) == value for k, value in NO_MACHINE.items()):
            return False
        candidate = SchedulableNode(metadata=Meta(name=node.name, labels=labels))
        # A passing taint does not count, since a node that is ill or starting should have an agent.
        # No taint counts once the node is labelled, since its labels would go stale unnoticed.
        is_labelled = any(key.startswith(FEATURE) for key in labels)
        taints = [] if is_labelled else lasting_taints(node)
        return not self.agents or any(
            not label_obstacle(spec, candidate) and all(tolerates(spec, one) for one in taints)
            for spec in self.agents
        )


def scope_of(workloads: Iterable[Workload]) -> Scope:
    daemon_sets = (one for one in workloads if one.kind == "DaemonSet")
    return Scope(tuple(one.pod.spec for one in daemon_sets if is_agents(one.metadata.labels)))
