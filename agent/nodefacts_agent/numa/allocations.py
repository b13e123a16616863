"""What the kubelet can give to containers, and what it has given them."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from nodefacts_agent.jobs.kubelet import ask
from nodefacts_core.numa.fingerprint import PodId
from nodefacts_core.numa.zones import Device, MemoryBlock, Resources
from nodefacts_proto.v1.kubelet_pb2 import KubeletAllocatable, KubeletPods


class Allocations(NamedTuple):
    allocatable: Resources
    given: Resources
    pods: list[PodId]


async def read_allocations(socket: Path) -> Allocations:
    """What is allocatable is asked each time, since a device plugin can start or lose a device."""
    allocatable = await ask(socket, "GetAllocatableResources", KubeletAllocatable.FromString)
    pods = (await ask(socket, "List", KubeletPods.FromString)).pods
    return Allocations(
        _resources([allocatable]),
        _resources(container for pod in pods for container in pod.containers),
        [PodId(pod.namespace, pod.name) for pod in pods],
    )


def _resources(holders: Iterable[KubeletAllocatable | KubeletPods.Container]) -> Resources:
    cpus: set[int] = set()
    devices: dict[Device, set[int]] = defaultdict(set)
    memory = []
    for holder in holders:
        cpus.update(holder.cpus)
        for plugin in holder.from_plugins:
            for device in plugin.ids:
                devices[Device(plugin.resource, device)].update(_zones(plugin.topology))
        memory += [
            MemoryBlock(one.resource, one.size, _zones(one.topology)) for one in holder.memory
        ]
    return Resources(frozenset(cpus), dict(devices), memory)


def _zones(topology: KubeletPods.Topology) -> tuple[int, ...]:
    return tuple(node.id for node in topology.nodes)
