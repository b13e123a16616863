"""What a fabric's file says by itself, with no cluster to match it against."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from nodefacts_core.topology.graph import Graph, Group, cabling_faults, layers_of
from nodefacts_core.topology.sources.files import Wiring


def survey(wiring: Wiring) -> dict[str, Any]:
    dump = wiring.infiniband
    graph = dump.graph({}) if dump else wiring.slurm or Graph()
    layers, tiers = layers_of(graph), Counter(graph.tiers.values())
    lowest = layers[0] if layers else []
    return {
        "switches": len(graph.tiers),
        "leaves": tiers[0],
        "spines": tiers[1],
        "tiers": len(tiers),
        "upperDomains": len(layers[1]) if len(layers) > 1 else 0,
        "hosts": len(graph.hosts),
        "unnamedAdapters": len(dump.leaves.keys() - dump.hosts.keys()) if dump else 0,
        "leafGroups": [{"leaves": sorted(g.switches), "hosts": list(g.hosts)} for g in lowest],
        "problems": [
            {"subject": host, "message": fault} for host, fault in cabling_faults(graph, lowest)
        ],
        "tree": _domain("fabric", len(layers), sorted(graph.hosts), layers),
    }


def _domain(
    name: str, tier: int, hosts: Sequence[str], layers: list[list[Group]]
) -> dict[str, Any]:
    """The hosts' groups in the tiers below this one, each under the highest that it reaches."""
    children, left = [], set(hosts)
    for below in reversed(range(tier)):
        for group in layers[below]:
            if group.hosts[0] in left:
                left.difference_update(group.hosts)
                child = _domain(group.name, below, group.hosts, layers)
                children.append(
                    child | {"layer": f"tier-{below}", "switches": sorted(group.switches)}
                )
    return {
        "name": name,
        "layer": "",
        "nodeCount": len(hosts),
        "children": children,
        "nodes": sorted(left),
    }
