"""The nodes as `why` weighs them: with what DeviceClasses offer, and with what is in use."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from nodefacts_core.kube.dra import DraObjects
from nodefacts_core.kube.objects import Pod, SchedulableNode
from nodefacts_core.kube.resources import requests_of
from nodefacts_core.placement.devices import class_for, resources_of
from nodefacts_core.placement.usage import offers_beside
from nodefacts_core.waiting.matcher import Matcher
from nodefacts_core.waiting.room import Occupancy
from nodefacts_core.waiting.roster import LiveWorkload
from nodefacts_core.waiting.strandings import Strandings

_PLENTY = "1Ei"


class Supply(NamedTuple):
    matcher: Matcher
    strandings: Strandings
    dra: DraObjects
    # It is None where the pods of the cluster are not known.
    occupancy: Occupancy | None


def supply_of(
    nodes: Sequence[SchedulableNode],
    dra: DraObjects,
    wanted: Collection[str],
    pods: Sequence[Pod] | None = None,
) -> Supply:
    """`wanted` names the extended resources that will be asked for."""
    offering: Sequence[SchedulableNode] = sorted(nodes, key=lambda node: node.name)
    unweighed = set()
    taken: dict[str, Counter[str]] = {}
    for resource in (name for name in wanted if class_for(name, dra.classes)):
        offers = offers_beside(pods or (), offering, dra, [resource])
        if offers.uncounted or "ResourceSlice" not in dra.listed:
            unweighed.add(resource)
            continue
        offering = offers.nodes
        for name, amounts in offers.taken.items():
            taken.setdefault(name, Counter()).update(amounts)
    matcher = Matcher(offering, unweighed)
    occupancy = None if pods is None else Occupancy(pods, taken)
    return Supply(matcher, Strandings(matcher), dra, occupancy)


def resources_wanted(workloads: Iterable[LiveWorkload]) -> set[str]:
    """Names the extended resources that the workloads and their Pending pods ask for."""
    return resources_of(pod for live in workloads for pod in (live.workload.pod, *live.pending))


def with_unstated(
    nodes: Iterable[SchedulableNode], workloads: Iterable[LiveWorkload]
) -> list[SchedulableNode]:
    wanted = {name for live in workloads for name in requests_of(live.workload.pod.spec)}
    return [_with_unstated(node, wanted) for node in nodes]


def _with_unstated(node: SchedulableNode, wanted: Collection[str]) -> SchedulableNode:
    """Gives a Node that was written or cut by hand plenty of what its file says nothing of.

    A kubelet always lists `pods`. A Node that lists some resources is taken to list its devices.
    """
    stated = node.status.allocatable
    if "pods" in stated:
        return node
    unstated = (name for name in wanted if not stated or "/" not in name)
    allocatable = dict.fromkeys(unstated, _PLENTY) | stated
    return replace(node, status=replace(node.status, allocatable=allocatable))
