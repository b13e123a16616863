"""What a fabric's file says by itself, with no cluster to match it against."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TypedDict

from nodefacts_core.base.errors import Problem
from nodefacts_core.base.tallies import group_by
from nodefacts_core.config.cluster import Config
from nodefacts_core.placement.layers import DOMAIN_LAYER
from nodefacts_core.reports.network import DomainTree, domains_in, mark_faults
from nodefacts_core.topology.cabling import cabling_faults
from nodefacts_core.topology.graph import Graph, Group, compute_fabric, layers_of
from nodefacts_core.topology.rails import rails_of
from nodefacts_core.topology.sources.files import Wiring

_LEAF_TIER, _SPINE_TIER = 0, 1


class LeafGroup(TypedDict):
    leaves: list[str]
    hosts: list[str]


class FabricView(TypedDict):
    switches: int
    leaves: int
    spines: int
    tiers: int
    upperDomains: int
    hosts: int
    unnamedAdapters: int
    leafGroups: list[LeafGroup]
    problems: list[Problem]
    tree: DomainTree


def fabric_view(wiring: Wiring, config: Config) -> FabricView:
    dump = wiring.infiniband
    graph = dump.graph({}, config) if dump else (wiring.slurm or Graph())
    graph = compute_fabric(graph, config.ignores_switch)
    hosts = sorted({*graph.hosts, *graph.blocks})
    layers, tiers = layers_of(graph), Counter(graph.tiers.values())
    lowest = next(iter(layers), [])
    faults = cabling_faults(graph, lowest, rails_of(graph, lowest))
    tree = _domain("fabric", len(layers), hosts, layers)
    _add_blocks(tree, graph.blocks)
    mark_faults(tree, faults)
    return {
        "switches": len(graph.tiers),
        "leaves": tiers[_LEAF_TIER],
        "spines": tiers[_SPINE_TIER],
        "tiers": len(tiers),
        "upperDomains": len(layers[_SPINE_TIER]) if len(layers) > _SPINE_TIER else 0,
        "hosts": len(hosts),
        "unnamedAdapters": len(dump.leaves.keys() - dump.hosts.keys()) if dump else 0,
        "leafGroups": [{"leaves": sorted(g.switches), "hosts": list(g.hosts)} for g in lowest],
        "problems": [Problem(host, fault) for host in faults for fault in faults[host]],
        "tree": tree,
    }


def faults_in(tree: DomainTree) -> Iterator[Problem]:
    """Every fault that is marked in a tree, whether that is a file's or a cluster's."""
    for domain in domains_in(tree):
        for node, messages in domain.get("faults", {}).items():
            yield from (Problem(node, message) for message in messages)


def _domain(name: str, tier: int, hosts: Sequence[str], layers: list[list[Group]]) -> DomainTree:
    """The hosts' groups in the tiers below this one, each under the highest that it reaches."""
    children: list[DomainTree] = []
    left = set(hosts)
    for below in reversed(range(tier)):
        for group in layers[below]:
            if group.hosts[0] in left:
                left.difference_update(group.hosts)
                child = _domain(group.name, below, group.hosts, layers)
                child["layer"], child["switches"] = f"tier-{below}", sorted(group.switches)
                children.append(child)
    return {
        "name": name,
        "layer": "",
        "nodeCount": len(hosts),
        "children": children,
        "nodes": sorted(left),
    }


def _add_blocks(domain: DomainTree, blocks: Mapping[str, str]) -> None:
    """Put the nodes that are in a block under it."""
    for child in domain["children"]:
        _add_blocks(child, blocks)
    members = group_by(domain["nodes"], lambda node: blocks.get(node, ""))
    domain["nodes"] = members.pop("", [])
    domain["children"] += [
        {
            "name": name,
            "layer": DOMAIN_LAYER,
            "nodeCount": len(nodes),
            "children": [],
            "nodes": nodes,
        }
        for name, nodes in sorted(members.items())
    ]
