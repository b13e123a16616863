"""Working out what each NUMA zone has left, from sysfs and the kubelet's allocations."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from nodefacts_core.numa.report import Amount, Zone

CPU = "cpu"


class NumaNode(NamedTuple):
    """A NUMA node as sysfs shows it."""

    id: int
    cpus: frozenset[int]
    distances: tuple[int, ...]
    # The bytes of `memory`, and of each `hugepages-SIZE`.
    memory: Mapping[str, int]


class Device(NamedTuple):
    resource: str
    id: str


class MemoryBlock(NamedTuple):
    resource: str
    size: int
    zones: tuple[int, ...]


class Resources(NamedTuple):
    """What the kubelet can give to containers for their sole use, or what it has given them."""

    cpus: frozenset[int]
    # The zones that each device is near.
    devices: Mapping[Device, Collection[int]]
    memory: Sequence[MemoryBlock]


def zones_of(
    nodes: Sequence[NumaNode], allocatable: Resources, given: Resources, excluded: Collection[str]
) -> tuple[Zone, ...]:
    """`excluded` names the resources to leave out."""
    memory = _allocatable_memory(nodes, allocatable.memory)
    free_memory = _after_taking(memory, given.memory)
    zones = []
    for node in sorted(nodes, key=lambda node: node.id):
        amounts = [
            *_device_amounts(node, allocatable, given),
            *(
                Amount(name, node.memory.get(name, size), size, free_memory[node.id][name])
                for name, size in memory[node.id].items()
            ),
        ]
        # As in NFD, a zone with no allocatable CPU lists CPUs only if it has nothing else. A
        # scheduler takes a resource that no zone lists as one that needs no alignment.
        if (cpus := node.cpus & allocatable.cpus) or not amounts:
            amounts.append(Amount(CPU, len(node.cpus), len(cpus), len(cpus - given.cpus)))
        kept = sorted(one for one in amounts if one.resource not in excluded)
        zones.append(Zone(node.id, node.distances, tuple(kept)))
    return tuple(zones)


def _device_amounts(node: NumaNode, allocatable: Resources, given: Resources) -> Iterator[Amount]:
    near = [device for device, zones in allocatable.devices.items() if node.id in zones]
    free = Counter(device.resource for device in near if device not in given.devices)
    for resource, number in Counter(device.resource for device in near).items():
        yield Amount(resource, number, number, free[resource])


def _allocatable_memory(
    nodes: Sequence[NumaNode], blocks: Sequence[MemoryBlock]
) -> dict[int, Counter[str]]:
    sizes: dict[int, Counter[str]] = {node.id: Counter() for node in nodes}
    for block in blocks:
        for zone in sizes.keys() & block.zones:
            sizes[zone][block.resource] += block.size
    return sizes


def _after_taking(
    sizes: Mapping[int, Counter[str]], blocks: Sequence[MemoryBlock]
) -> dict[int, Counter[str]]:
    """A block that spans zones fills the lowest first, as the kubelet's memory manager counts it.

    The blocks are sorted, since the kubelet lists its pods in another order each time.
    """
    free = {zone: Counter(amounts) for zone, amounts in sizes.items()}
    for block in sorted(blocks, key=lambda block: (len(block.zones), block.zones)):
        left = block.size
        for zone in sorted(free.keys() & block.zones):
            taken = min(left, free[zone][block.resource])
            free[zone][block.resource] -= taken
            left -= taken
    return free
