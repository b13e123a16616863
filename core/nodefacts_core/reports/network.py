"""The network as Nodes' labels show it, with the free GPUs in each part."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NotRequired, TypedDict

from nodefacts_core.config.topology import KEY_SETS
from nodefacts_core.health.label_names import HEALTH, RDMA_HEALTH
from nodefacts_core.kube.objects import SchedulableNode
from nodefacts_core.kube.resources import GPU, UNIT, thousandths
from nodefacts_core.placement.layers import Layer, Layers
from nodefacts_core.topology.sources.cloud import AWS, CLOUDS

_NAMES = ("ASWTopologyLayer", "PoDTopologyLayer", "CoreTopologyLayer")

# Each vendor's resource for a whole accelerator.
CARDS = (
    *(GPU, "amd.com/gpu", "habana.ai/gaudi", "gpu.intel.com/i915", "gpu.intel.com/xe"),
    *("aws.amazon.com/neuron", "google.com/tpu"),
)


class DomainTree(TypedDict):
    name: str
    layer: str
    nodeCount: int
    # In a cluster's tree.
    gpus: NotRequired[int]
    # It is None for a user who may not list the pods of all namespaces.
    freeGpus: NotRequired[int | None]
    children: list["DomainTree"]
    nodes: list[str]
    # In the tree of a fabric's file.
    switches: NotRequired[list[str]]
    # What is wrong with those of `nodes` that have a fault.
    faults: NotRequired[dict[str, list[str]]]


class NetworkView(TypedDict):
    layers: Layers
    tree: DomainTree


def layers_for(keys: Sequence[str], nodes: Sequence[SchedulableNode]) -> Layers:
    """Layers for keys given nearest first, as far up as some node has them."""
    used = [key for key in keys if any(key in node.labels for node in nodes)]
    # Where no node has AWS's fourth layer, the third is the nearest.
    keys = keys[1:] if keys == AWS and keys[0] not in used else keys
    names = (*_NAMES, *(f"Tier{n}TopologyLayer" for n in range(len(_NAMES), len(keys))))
    return tuple(Layer(names[keys.index(key)], (key,)) for key in reversed(used))


def guess_layers(nodes: Sequence[SchedulableNode]) -> Layers:
    return next(filter(None, (layers_for(k, nodes) for k in (*KEY_SETS.values(), *CLOUDS))), ())


def tree_of(
    nodes: Iterable[SchedulableNode], free: Mapping[str, int] | None, layers: Layers
) -> DomainTree:
    """`free` has the thousandths of a GPU that a gang can take on each node, if that is known."""

    def free_in(inside: list[SchedulableNode]) -> int | None:
        return None if free is None else sum(free.get(node.name, 0) for node in inside) // UNIT

    def domain(name: str, depth: int, inside: list[SchedulableNode]) -> DomainTree:
        groups: dict[str, list[SchedulableNode]] = {}
        for node in inside if depth < len(layers) else ():
            groups.setdefault(layers[depth].value_on(node.labels), []).append(node)
        ordered = sorted(groups, key=lambda value: (not value, value))
        return {
            "name": name,
            "layer": layers[depth - 1].name if depth else "",
            "nodeCount": len(inside),
            "gpus": sum(map(_gpus, inside)) // UNIT,
            "freeGpus": free_in(inside),
            "children": [domain(value, depth + 1, groups[value]) for value in ordered],
            "nodes": [] if groups else sorted(node.name for node in inside),
        }

    return domain("cluster", 0, list(nodes))


def health_faults(nodes: Iterable[SchedulableNode]) -> dict[str, list[str]]:
    parts = {HEALTH: "GPUs", RDMA_HEALTH: "RDMA"}
    found = {
        node.name: [
            f"{part} degraded" for key, part in parts.items() if node.labels.get(key) == "degraded"
        ]
        for node in nodes
    }
    return {name: faults for name, faults in found.items() if faults}


def domains_in(tree: DomainTree) -> Iterator[DomainTree]:
    yield tree
    for child in tree["children"]:
        yield from domains_in(child)


def mark_faults(tree: DomainTree, faults: Mapping[str, list[str]]) -> None:
    for domain in domains_in(tree):
        if own := {name: faults[name] for name in domain["nodes"] if name in faults}:
            domain["faults"] = own


def _gpus(node: SchedulableNode) -> int:
    return sum(thousandths(node.status.allocatable.get(card, "0")) for card in CARDS)
