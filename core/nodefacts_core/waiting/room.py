"""Which of the nodes that suit a pod have room for it now, by the placer's arithmetic."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

from nodefacts_core.base.tallies import group_by, lists_by_key
from nodefacts_core.base.text import count
from nodefacts_core.kube.objects import Pod, SchedulableNode
from nodefacts_core.kube.quantities import written_amount
from nodefacts_core.placement.slots import HOST_PORT, capacity_of, free_on, needs_of
from nodefacts_core.placement.usage import node_taken_by, usage_of


class Full(NamedTuple):
    """Some nodes that lack the same thing."""

    reason: str
    nodes: list[str]


class Vacancies(NamedTuple):
    free: list[str]
    # These would have room if the scheduler evicted their pods of a lower priority.
    by_preemption: list[str]
    # All that are not free, with the commonest lack first.
    full: list[Full]


class _Victims(Enum):
    """What becomes of the running pods of a lower priority."""

    STAY = auto()
    GO = auto()


class _Lack(NamedTuple):
    node: SchedulableNode
    free: int


class Occupancy:
    def __init__(self, pods: Iterable[Pod], devices: Mapping[str, Counter[str]]) -> None:
        """`devices` has what claims and device taints take on each node, beside its pods."""
        self._pods, self._devices = group_by(pods, node_taken_by), devices
        self._taken = cache(self._taken_on)

    def vacancies(
        self, pod: Pod, nodes: Sequence[SchedulableNode], unweighed: Iterable[str]
    ) -> Vacancies:
        needs, priority = needs_of(pod.spec), pod.spec.priority
        for name in unweighed:
            del needs[name]
        free, by_preemption, lacks = [], [], []
        for node in nodes:
            # A node that the pod is nominated or planned for holds room for this very pod.
            own = pod.metadata.uid if node_taken_by(pod) == node.name else ""
            left = free_on(node, needs, self._taken(node.name, own, priority, _Victims.STAY))
            if not (scarce := _scarce(left, needs)):
                free.append(node.name)
                continue
            lacks.append((scarce, _Lack(node, left[scarce])))
            if self._may_preempt(pod, node.name):
                left = free_on(node, needs, self._taken(node.name, own, priority, _Victims.GO))
                if not _scarce(left, needs):
                    by_preemption.append(node.name)
        full = [
            Full(_in_use(name, needs[name], found), [lack.node.name for lack in found])
            for name, found in lists_by_key(lacks).items()
        ]
        return Vacancies(free, by_preemption, sorted(full, key=lambda one: -len(one.nodes)))

    def _may_preempt(self, pod: Pod, node: str) -> bool:
        others = self._pods.get(node, ())
        has_a_victim = any(other.spec.priority < pod.spec.priority for other in others)
        return has_a_victim and pod.spec.preemption_policy != "Never"

    def _taken_on(self, node: str, but_for: str, priority: int, victims: _Victims) -> Counter[str]:
        """The scheduler holds no room for a nominated pod of a lower priority."""
        others = (
            pod for pod in self._pods.get(node, ()) if not but_for or pod.metadata.uid != but_for
        )
        pods = [
            pod
            for pod in others
            if pod.spec.priority >= priority or (pod.spec.node_name and victims is _Victims.STAY)
        ]
        return usage_of(pods).get(node, Counter()) + self._devices.get(node, Counter())


def _scarce(free: Mapping[str, int], needs: Mapping[str, int]) -> str:
    """Names one thing of which too little is free, and a device before all else."""
    lacking = (name for name, amount in needs.items() if free[name] < amount)
    return min(lacking, key=lambda name: ("/" not in name, name), default="")


def _in_use(name: str, needed: int, lacks: Sequence[_Lack]) -> str:
    if name.startswith(HOST_PORT):
        return f"{name} is in use"
    offered = sum(capacity_of(lack.node, name) for lack in lacks)
    used = offered - sum(lack.free for lack in lacks)
    text = f"{name}: {written_amount(name, used)} of {written_amount(name, offered)} in use"
    if len(lacks) > 1:
        text += f" on {count(len(lacks), 'node')}"
        if (most := max(lack.free for lack in lacks)) > 0:
            text += f", at most {written_amount(name, most)} free on one"
    return f"{text}, and the pod asks for {written_amount(name, needed)}"
