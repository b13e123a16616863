"""The network in the forms that other schedulers take. `CONSUMERS` has a row for each."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from nodefacts_core.base.errors import Failure
from nodefacts_core.base.text import count, some
from nodefacts_core.kube.objects import SchedulableNode
from nodefacts_core.placement.layers import DOMAIN_LAYER, GROUP, NODE_LAYER, Layer, Layers
from nodefacts_core.reports.network import DomainTree, domains_in


class Gang(NamedTuple):
    name: str
    size: int


@dataclass(frozen=True, slots=True)
class Network:
    tree: DomainTree
    # Both are empty if the network comes from a file and not from a cluster.
    layers: Layers = ()
    nodes: Sequence[SchedulableNode] = ()
    # The job to place, for a consumer whose object describes one.
    gang: Gang | None = None

    @property
    def nvlink_layer(self) -> str:
        return next((layer.name for layer in self.layers if layer.is_nvlink), DOMAIN_LAYER)


class Emitted(NamedTuple):
    # A Kubernetes manifest, or the text of a configuration file.
    document: dict[str, Any] | str
    # Each completes a sentence that starts with the consumer's name.
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class Consumer:
    emit: Callable[[Network], Emitted]
    # It lists label keys and not nodes, so it cannot be made from a fabric's file.
    needs_cluster: bool = False
    # It makes the ClusterNetworkTopology, so the cluster's present one must not choose the layers.
    defines_layers: bool = False
    # Its object describes one job, and not the network.
    needs_gang: bool = False


@dataclass
class _Switch:
    """A switch or an NVLink domain. It has nodes or switches below it, and never both."""

    name: str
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
    """The lowest come first. A part with no name is no switch, so the part above takes its own."""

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
                rest = [_Switch(f"{child['name']}-rest", own)] if own else []
                switches.append(_Switch(child["name"], children=inner + rest))
            else:
                switches.append(_Switch(child["name"], own))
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


def _koordinator(network: Network) -> Emitted:
    entries: list[dict[str, Any]] = []
    for layer in (*network.layers, Layer(NODE_LAYER, ())):
        parent = {"parentTopologyLayer": entries[-1]["topologyLayer"]} if entries else {}
        keys = {"labelKey": list(layer.keys)} if layer.keys else {}
        entries.append({"topologyLayer": layer.name, **parent, **keys})
    manifest = {
        "apiVersion": f"{GROUP}/v1alpha1",
        "kind": "ClusterNetworkTopology",
        "metadata": {"name": "default"},
        "spec": {"networkTopologySpec": entries},
    }
    warnings = list(_ignored(network.nodes, [layer.keys for layer in network.layers]))
    if warnings:
        warnings.append(
            "shares this object with the placer of nodefacts, which needs no such change. The "
            "placer uses those nodes, unless a gang must gather in a layer that they lack"
        )
    return Emitted(manifest, [*warnings, *_divided(network)])


def _kueue(api_version: str, network: Network) -> Emitted:
    """Kueue and KAI take the same Topology, with one key for each level."""
    keys = (*(layer.keys[0] for layer in network.layers), "kubernetes.io/hostname")
    manifest = {
        "apiVersion": api_version,
        "kind": "Topology",
        "metadata": {"name": "default"},
        "spec": {"levels": [{"nodeLabel": key} for key in keys]},
    }
    warnings = _ignored(network.nodes, [layer.keys[:1] for layer in network.layers])
    return Emitted(manifest, [*warnings, *_divided(network)])


def _pod_group(network: Network) -> Emitted:
    """Kubernetes takes one label, so the layer nearest the node is used."""
    assert network.gang
    *_, layer = network.layers
    key, *_ = layer.keys
    manifest = {
        "apiVersion": "scheduling.k8s.io/v1beta1",
        "kind": "PodGroup",
        "metadata": {"name": network.gang.name},
        "spec": {
            "schedulingPolicy": {"gang": {"minCount": network.gang.size}},
            "schedulingConstraints": {"topology": [{"key": key}]},
        },
    }
    sizes = Counter(node.labels[key] for node in network.nodes if key in node.labels)
    warnings = []
    if names := sorted(node.name for node in network.nodes if key not in node.labels):
        warnings.append(
            f"cannot use {count(len(names), 'node')} with no label {key}: {some(names)}. "
            "Name another label with --keys"
        )
    if (largest := max(sizes.values(), default=0)) < network.gang.size:
        warnings.append(
            f"fits only if pods share nodes, since no value of {key} is on more than "
            f"{count(largest, 'node')}. Name a wider label with --keys"
        )
    return Emitted(manifest, warnings)


def _volcano(network: Network) -> Emitted:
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
        for switch in _switches(network.tree)
    ]
    manifest = {"apiVersion": "v1", "kind": "List", "items": items}
    return Emitted(manifest, [*_left_out(network, _placed(network)), *_divided(network)])


def _object_name(name: str) -> str:
    """A hash keeps apart the names that cleaning would join."""
    clean = re.sub("[^a-z0-9]+", "-", name.lower()).strip("-")
    return name if clean == name else f"{clean}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def _slurm_tree(network: Network) -> Emitted:
    text = "".join(
        f"SwitchName={switch.name} Nodes={','.join(switch.nodes)}\n"
        if switch.nodes
        else f"SwitchName={switch.name} Switches={','.join(one.name for one in switch.children)}\n"
        for switch in _switches(network.tree)
    )
    return Emitted(text, [*_left_out(network, _placed(network)), *_divided(network)])


def _slurm_block(network: Network) -> Emitted:
    blocks: dict[str, list[str]] = {}
    for domain in _nvlink_domains(network):
        blocks.setdefault(domain["name"], []).extend(_nodes_under(domain))
    if not blocks:
        raise Failure("no node is in an NVLink domain, so there is no block; use slurm-tree")
    lines = [
        f"BlockName={name} Nodes={','.join(sorted(nodes))}\n" for name, nodes in blocks.items()
    ]
    # Slurm plans with the base size, which no block may fall short of.
    lines.append(f"BlockSizes={min(map(len, blocks.values()))}\n")
    return Emitted("".join(lines), [*_left_out(network, set().union(*blocks.values()))])


CONSUMERS = {
    "koordinator": Consumer(_koordinator, needs_cluster=True, defines_layers=True),
    "kueue": Consumer(partial(_kueue, "kueue.x-k8s.io/v1beta2"), needs_cluster=True),
    "kueue-v1beta1": Consumer(partial(_kueue, "kueue.x-k8s.io/v1beta1"), needs_cluster=True),
    "kai": Consumer(partial(_kueue, "kai.scheduler/v1alpha1"), needs_cluster=True),
    "podgroup": Consumer(_pod_group, needs_cluster=True, needs_gang=True),
    "volcano": Consumer(_volcano),
    "slurm-tree": Consumer(_slurm_tree),
    "slurm-block": Consumer(_slurm_block),
}


def emit_for(consumer: Consumer, network: Network) -> Emitted:
    if not (network.layers or _placed(network)):
        raise Failure(
            "no Node has a topology label; see docs/topology.md, or name your own with --keys"
        )
    return consumer.emit(network)


def _nodes_under(domain: DomainTree) -> list[str]:
    return [node for part in domains_in(domain) for node in part["nodes"]]


def _nvlink_domains(network: Network) -> list[DomainTree]:
    """A domain that lies under several switches is listed once for each."""
    layer = network.nvlink_layer
    return [part for part in domains_in(network.tree) if part["name"] and part["layer"] == layer]


def _placed(network: Network) -> set[str]:
    return {node for switch in _switches(network.tree) for node in switch.nodes}


def _divided(network: Network) -> Iterator[str]:
    """A tree cannot hold a domain whole that lies under several switches."""
    parts = Counter(domain["name"] for domain in _nvlink_domains(network))
    if names := sorted(name for name, found in parts.items() if found > 1):
        yield (
            f"would divide {count(len(names), 'NVLink domain')} among several switches: "
            f"{some(names)}. Leave the switches' level out with --keys, or use slurm-block"
        )


def _ignored(nodes: Sequence[SchedulableNode], levels: Sequence[Sequence[str]]) -> Iterator[str]:
    """A scheduler ignores a node that has none of some level's keys."""
    for keys in levels:
        if names := [node.name for node in nodes if not any(key in node.labels for key in keys)]:
            yield (
                f"would ignore {count(len(names), 'node')} with no label {keys[0]}: "
                f"{some(sorted(names))}. Leave that level out with --keys, or give them a topology "
                "of their own with -l"
            )


def _left_out(network: Network, listed: set[str]) -> Iterator[str]:
    if names := sorted(set(_nodes_under(network.tree)) - listed):
        yield f"leaves out {count(len(names), 'node')} with no known position: {some(names)}"
