"""What the pods of a cluster take of its nodes, for commands that have listed them all."""

from collections import Counter
from collections.abc import Collection, Iterable

from nodefacts_core.kube.dra import DraObjects
from nodefacts_core.kube.objects import Pod, SchedulableNode
from nodefacts_core.placement.devices import Offers, offers_of
from nodefacts_core.placement.gangs import PLANNED_NODE, claimed_node, is_gated
from nodefacts_core.placement.slots import needs_of


def node_taken_by(pod: Pod) -> str:
    """Names the node on which a pod takes room, or that the placer has reserved for it."""
    if is_gated(pod):
        return pod.metadata.annotations.get(PLANNED_NODE, "")
    return claimed_node(pod)


def usage_of(pods: Iterable[Pod]) -> dict[str, Counter[str]]:
    """Adds up what pods take, by node."""
    used: dict[str, Counter[str]] = {}
    for pod in pods:
        if node := node_taken_by(pod):
            used.setdefault(node, Counter()).update(needs_of(pod.spec))
    return used


def offers_beside(
    pods: Iterable[Pod], nodes: Iterable[SchedulableNode], dra: DraObjects, wanted: Collection[str]
) -> Offers:
    with_room = {(pod.metadata.namespace, pod.name): pod for pod in pods if claimed_node(pod)}
    return offers_of(nodes, dra, wanted, with_room.get)
