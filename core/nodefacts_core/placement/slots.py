"""How many of a gang's pods each node has room for."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import msgspec

from nodefacts_core.kube.constraints import label_obstacle, taint_obstacle
from nodefacts_core.kube.objects import PodSpec, SchedulableNode
from nodefacts_core.kube.resources import requests_of, thousandths
from nodefacts_core.placement.layers import Layers

# What is taken on a node, by its name.
Usage = Callable[[str], Mapping[str, int]]


@dataclass(frozen=True, slots=True)
class Site:
    name: str
    # From the top layer down. An empty step is a missing label.
    path: tuple[str, ...]
    slots: int
    # Why there are no slots.
    cause: str = ""


def demand_of(specs: Iterable[PodSpec]) -> Counter[str]:
    """Pods that differ are all given room for the largest, so any of them fits any slot."""
    demand: Counter[str] = Counter()
    for spec in specs:
        demand |= requests_of(spec)
    return demand


def sites_for(
    specs: Iterable[PodSpec], nodes: Iterable[SchedulableNode], used: Usage, layers: Layers
) -> list[Site]:
    distinct = list({_shape(spec): spec for spec in specs}.values())
    demand = demand_of(distinct)
    return [
        Site(
            node.name,
            tuple(layer.value_on(node.labels) for layer in layers),
            *_slots(distinct, demand, node, used(node.name)),
        )
        for node in nodes
    ]


def _shape(spec: PodSpec) -> bytes:
    placing = (spec.node_selector, spec.terms, spec.tolerations)
    sizes = (spec.containers, spec.init_containers, spec.resources, spec.overhead)
    return msgspec.msgpack.encode((placing, sizes))


def _slots(
    specs: list[PodSpec], demand: Counter[str], node: SchedulableNode, used: Mapping[str, int]
) -> tuple[int, str]:
    if not node.ready or node.metadata.deletion_timestamp:
        return 0, "not Ready"
    for spec in specs:
        if reason := taint_obstacle(spec, node):
            return 0, reason
        if label_obstacle(spec, node):
            return 0, "node affinity or selector"
    allocatable = node.status.allocatable
    slots, scarcest = min(
        ((thousandths(allocatable.get(name, "0")) - used.get(name, 0)) // amount, name)
        for name, amount in demand.items()
    )
    return (slots, "") if slots > 0 else (0, f"Insufficient {scarcest}")
