"""Extended resources, such as `nvidia.com/gpu`, that nodes offer through a DeviceClass.

Where a node's allocatable lacks such a resource, the scheduler takes devices of the class from the
node's ResourceSlices. Here they become allocatable, so that the planner need not know of them.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace as amended

from nodefacts_core.kube.dra import (
    AllocatedDevice,
    DeviceClass,
    DevicePool,
    DraObjects,
    SliceDevice,
)
from nodefacts_core.kube.objects import Pod, SchedulableNode
from nodefacts_core.kube.resources import UNIT, requests_of, thousandths
from nodefacts_core.placement.constraints import INSTEAD

# Every class can be asked for under this prefix, whether or not it names a resource.
OF_ANY_CLASS = "deviceclass.resource.kubernetes.io/"
_MADE_FOR_A_REQUEST = "resource.kubernetes.io/extended-resource-claim"
_COMPARISON = re.compile(
    r"""device\.(?:driver|attributes\[["'](?P<domain>[-\w.]+)["']\]\.(?P<name>\w+))"""
    r"""\s*==\s*["'](?P<value>[^"'\\]+)["']"""
)

# Finds a pod that takes room, by its namespace and name.
PodLookup = Callable[[tuple[str, str]], Pod | None]


@dataclass(frozen=True, slots=True)
class Offers:
    """The nodes with their devices as allocatable resources."""

    nodes: Sequence[SchedulableNode]
    # By node, the devices that are tainted or allocated, beyond what its pods' requests take.
    taken: Mapping[str, Counter[str]]
    # Why some devices are left out. Empty if none is.
    uncounted: str


class _Comparison(NamedTuple):
    # Both are empty for the driver's name.
    domain: str
    attribute: str
    value: str

    def holds(self, driver: str, device: SliceDevice) -> bool:
        if not self.attribute:
            return driver == self.value
        attributes = device.fields.attributes
        found = attributes.get(f"{self.domain}/{self.attribute}")
        # An attribute with no domain is in its driver's.
        if found is None and self.domain == driver:
            found = attributes.get(self.attribute)
        return found is not None and found.string == self.value


def offers_of(
    nodes: Iterable[SchedulableNode], dra: DraObjects, wanted: Iterable[str], pod_named: PodLookup
) -> Offers:
    """Makes the nodes' devices allocatable, for the resources in `wanted`."""
    by_name = {node.name: node for node in nodes}
    taken: dict[str, Counter[str]] = {}
    uncounted = ""
    for resource in sorted(wanted):
        if (device_class := class_for(resource, dra.classes)) is None:
            continue
        comparisons = _comparisons(device_class)
        held = dra.allocated - _held_by_requests(resource, dra, pod_named)
        for name, pools in dra.pools.items():
            node = by_name.get(name)
            # A device plugin's count wins, as it does in the scheduler.
            if node and thousandths(node.status.allocatable.get(resource, "0")):
                continue
            if comparisons is None:
                why = "its selector does more than compare the driver and attributes with texts"
                uncounted = _decline(resource, device_class, why)
                break
            selected = list(_selected(pools, comparisons))
            whole = [(pool, one) for pool, one in selected if name and _is_whole(one)]
            if len(whole) < len(selected):
                why = "some are partitioned, or shared among pods or nodes"
                uncounted = _decline(resource, device_class, why)
            if node and whole:
                by_name[name] = _offering(node, resource, len(whole))
                unusable = [one for pool, one in whole if not _is_usable(pool, one, held)]
                taken.setdefault(name, Counter())[resource] = len(unusable) * UNIT
    return Offers(list(by_name.values()), taken, uncounted)


def resources_of(pods: Iterable[Pod]) -> set[str]:
    """Names the extended resources that these pods ask for."""
    containers = (one for pod in pods for one in (*pod.spec.containers, *pod.spec.init_containers))
    names = (name for one in containers for name in one.resources.limits | one.resources.requests)
    return {name for name in names if "/" in name}


def class_for(resource: str, classes: Sequence[DeviceClass]) -> DeviceClass | None:
    """Of several classes, the scheduler takes the newest, and then the first by name."""
    named = (
        one
        for one in sorted(classes, key=lambda one: one.metadata.name)
        if resource in (one.spec.extended_resource_name, OF_ANY_CLASS + one.metadata.name)
    )
    return max(named, key=lambda one: one.metadata.creation_timestamp or "", default=None)


def _comparisons(device_class: DeviceClass) -> list[_Comparison] | None:
    """Lists what a device must meet. Any other CEL is not evaluated, and gives None."""
    comparisons = []
    for selector in device_class.spec.selectors:
        for part in selector.cel.expression.split("&&"):
            if not (found := _COMPARISON.fullmatch(part.strip())):
                return None
            comparisons.append(
                _Comparison(found["domain"] or "", found["name"] or "", found["value"])
            )
    return comparisons


def _selected(
    pools: Iterable[DevicePool], comparisons: Sequence[_Comparison]
) -> Iterator[tuple[DevicePool, SliceDevice]]:
    for pool in pools:
        for device in pool.devices:
            if all(comparison.holds(pool.driver, device) for comparison in comparisons):
                yield pool, device


def _held_by_requests(resource: str, dra: DraObjects, pod_named: PodLookup) -> set[AllocatedDevice]:
    """The devices that pods hold by requesting the resource, and which so count as used already."""
    held: set[AllocatedDevice] = set()
    for claim in dra.claims:
        meta, allocation = claim.metadata, claim.status.allocation
        if allocation and meta.controller and _MADE_FOR_A_REQUEST in meta.annotations:
            pod = pod_named((meta.namespace, meta.controller.name))
            if pod and pod.metadata.uid == meta.controller.uid and requests_of(pod.spec)[resource]:
                held.update(amended(one, admin_access=None) for one in allocation.devices.results)
    return held


def _is_whole(device: SliceDevice) -> bool:
    return not (device.fields.allow_multiple_allocations or device.fields.consumes_counters)


def _is_usable(pool: DevicePool, device: SliceDevice, held: frozenset[AllocatedDevice]) -> bool:
    is_tainted = any(taint.effect in ("NoSchedule", "NoExecute") for taint in device.fields.taints)
    is_held = AllocatedDevice(driver=pool.driver, pool=pool.name, device=device.name) in held
    return pool.is_complete and not is_tainted and not is_held


def _offering(node: SchedulableNode, resource: str, count: int) -> SchedulableNode:
    allocatable = node.status.allocatable | {resource: str(count)}
    return amended(node, status=amended(node.status, allocatable=allocatable))


def _decline(resource: str, device_class: DeviceClass, why: str) -> str:
    return (
        f"the placer cannot count the devices that DeviceClass {device_class.metadata.name} offers "
        f"as {resource}, since {why}, and finds no room without them; {INSTEAD}"
    )
