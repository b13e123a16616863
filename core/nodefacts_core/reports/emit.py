"""The network in the forms that other schedulers take."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from nodefacts_core.base.text import count, some
from nodefacts_core.kube.objects import SchedulableNode
from nodefacts_core.placement.layers import DOMAIN_LAYER, Layers
from nodefacts_core.reports.network import DomainTree

# Each needs one key for each level, and ignores a node that lacks any.
LEVEL_CONSUMERS = {
    "kueue": "kueue.x-k8s.io/v1beta2",
    "kueue-v1beta1": "kueue.x-k8s.io/v1beta1",
    "kai": "kai.scheduler/v1alpha1",
}


@dataclass
class _Switch:
    """A named part of the network. It has nodes or switches below it, and never both."""

    name: str
    layer: str
    nodes: list[str] = field(default_factory=list)
    children: list["_Switch"] = field(default_factory=list)

    @property
    def tier(self) -> int:
        return 1 + max((child.tier for child in self.children), default=0)

    def walk(self) -> Iterator["_Switch"]:
        for child in self.children:
            yield from child.walk()
        yield self


def _switches(tree: DomainTree) -> list[_Switch]:
    """The lowest first. A part with no name is none, so what it holds goes to the part above."""

    def below(domain: DomainTree) -> tuple[list[_Switch], list[str]]:
        switches: list[_Switch] = []
        nodes = list(domain["nodes"])
        for child in domain["children"]:
            inner, own = below(child)
            if not child["name"]:
                switches, nodes = switches + inner, nodes + own
            elif [one.name for one in inner] == [child["name"]] and not own:
                # In a lopsided tree a switch stands for itself in the tiers that it skips.
                switches += inner
            elif inner:
                rest = [_Switch(f"{child['name']}-rest", "", own)] if own else []
                switches.append(_Switch(child["name"], child["layer"], children=inner + rest))
            else:
                switches.append(_Switch(child["name"], child["layer"], own))
        return switches, nodes

    tops, _ = below(tree)
    found = [switch for top in tops for switch in top.walk()]
    # The same name may stand in two layers, or under two parents.
    seen: Counter[str] = Counter()
    for switch in found:
        seen[switch.name] += 1
        if seen[switch.name] > 1:
            switch.name = f"{switch.name}.{seen[switch.name]}"
    return found


def hyper_nodes(tree: DomainTree) -> dict[str, Any]:
    """Volcano's, as one List."""

    def member(kind: str, name: str) -> dict[str, Any]:
        return {"type": kind, "selector": {"exactMatch": {"name": name}}}

    items = [
        {
            "apiVersion": "topology.volcano.sh/v1alpha1",
            "kind": "HyperNode",
            "metadata": {"name": _object_name(switch.name)},
            "spec": {
                "tier": switch.tier,
                "members": [
                    *(member("Node", node) for node in switch.nodes),
                    *(member("HyperNode", _object_name(child.name)) for child in switch.children),
                ],
            },
        }
        for switch in _switches(tree)
    ]
    return {"apiVersion": "v1", "kind": "List", "items": items}


def _object_name(name: str) -> str:
    """A hash keeps apart the names that cleaning would join."""
    clean = re.sub("[^a-z0-9]+", "-", name.lower()).strip("-")
    return name if clean == name else f"{clean}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def slurm_tree(tree: DomainTree) -> str:
    return "".join(
        f"SwitchName={switch.name} Nodes={','.join(switch.nodes)}\n"
        if switch.nodes
        else f"SwitchName={switch.name} Switches={','.join(one.name for one in switch.children)}\n"
        for switch in _switches(tree)
    )


def nvlink_domains(tree: DomainTree, layer: str = DOMAIN_LAYER) -> dict[str, list[str]]:
    """The nodes of each, wherever in the tree they are."""
    found: dict[str, list[str]] = {}

    def walk(domain: DomainTree, name: str) -> None:
        name = domain["name"] if domain["layer"] == layer else name
        if name:
            found.setdefault(name, []).extend(domain["nodes"])
        for child in domain["children"]:
            walk(child, name)

    walk(tree, "")
    return found


def divided_domains(tree: DomainTree, layer: str, consumer: str) -> Iterator[str]:
    """A tree cannot hold a domain whole that lies under several switches."""
    parts = Counter(_named(tree, layer))
    if names := sorted(name for name, found in parts.items() if found > 1):
        yield (
            f"{consumer} would divide {count(len(names), 'NVLink domain')} among several "
            f"switches: {some(names)}. Leave the switches' level out with "
            "--keys, or use slurm-block"
        )


def _named(domain: DomainTree, layer: str) -> Iterator[str]:
    if domain["name"] and domain["layer"] == layer:
        yield domain["name"]
    for child in domain["children"]:
        yield from _named(child, layer)


def slurm_blocks(domains: dict[str, list[str]]) -> str:
    lines = [
        f"BlockName={name} Nodes={','.join(sorted(nodes))}\n" for name, nodes in domains.items()
    ]
    # Slurm plans with the base size, which no block may fall short of.
    return "".join(lines) + f"BlockSizes={min(map(len, domains.values()))}\n"


def ignored_for_a_level(
    nodes: Sequence[SchedulableNode], layers: Layers, consumer: str
) -> Iterator[str]:
    """A warning for each level that some nodes lack."""
    for layer in layers:
        keys = layer.keys[:1] if consumer in LEVEL_CONSUMERS else layer.keys
        if names := [node.name for node in nodes if not any(key in node.labels for key in keys)]:
            yield (
                f"{consumer} would ignore {count(len(names), 'node')} with no label {keys[0]}: "
                f"{some(sorted(names))}. Leave that level out with --keys, or give them a topology "
                "of their own with -l"
            )


def left_out(tree: DomainTree, listed: set[str], consumer: str) -> Iterator[str]:
    def walk(domain: DomainTree) -> Iterator[str]:
        yield from domain["nodes"]
        for child in domain["children"]:
            yield from walk(child)

    if names := sorted(set(walk(tree)) - listed):
        yield f"{consumer} leaves out {count(len(names), 'node')} of no known place: {some(names)}"


def placed_nodes(tree: DomainTree) -> set[str]:
    return {node for switch in _switches(tree) for node in switch.nodes}
