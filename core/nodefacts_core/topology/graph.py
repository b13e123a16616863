"""Switches and cables, and the groups that they form at each layer.

A host may hang on several leaves (rails, or two top-of-rack switches). Going by majority, one
cable that is down or in the wrong rack neither splits a group nor joins two.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations

from nodefacts_core.base.tallies import commonest
from nodefacts_core.topology.shared import Links as Links
from nodefacts_core.topology.shared import shared_leaves, without_leaves


@dataclass(frozen=True)
class Graph:
    # The leaves of each host.
    hosts: Links = field(default_factory=dict)
    # For each switch, those that it is cabled to in higher tiers, and its own tier from 0.
    parents: Links = field(default_factory=dict)
    tiers: Mapping[str, int] = field(default_factory=dict)
    # Each host's accelerator domain, which Slurm calls a block.
    blocks: Mapping[str, str] = field(default_factory=dict)
    # The switches of each adapter, by its host and the host's name for it, where those are known.
    adapters: Mapping[str, Links] = field(default_factory=dict, compare=False)
    # Cables from a leaf to a switch that its like have none to. They are not among `parents`.
    stray_links: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True, eq=False)
class Group:
    switches: frozenset[str]
    hosts: tuple[str, ...]

    @property
    def name(self) -> str:
        return min(self.switches)


def compute_fabric(graph: Graph, is_ignored: Callable[[str], bool]) -> Graph:
    """Leaves out the ignored switches, and the links to leaves that groups share."""
    hosts, parents = graph.hosts, graph.parents
    switches = set(graph.tiers).union(*set(hosts.values()))
    if ignored := frozenset(filter(is_ignored, switches)):
        hosts = {host: rest for host, leaves in hosts.items() if (rest := leaves - ignored)}
        parents = {switch: above - ignored for switch, above in parents.items()}
    return replace(graph, hosts=without_leaves(hosts, shared_leaves(hosts)), parents=parents)


def layers_of(graph: Graph) -> list[list[Group]]:
    """The groups of each layer, nearest the hosts first."""
    layer = [Group(leaves, tuple(hosts)) for leaves, hosts in _by_majority(graph.hosts)]
    layers = []
    while layer:
        layers.append(sorted(layer, key=lambda group: group.name))
        layer = _above(layer, graph, len(layers))
    return layers


def _above(layer: list[Group], graph: Graph, tier: int) -> list[Group]:
    links, waiting = {}, []
    for group in layer:
        parents = {parent for one in group.switches for parent in graph.parents.get(one, ())}
        if next_up := frozenset(parent for parent in parents if graph.tiers[parent] == tier):
            links[group.name] = next_up
        elif any(graph.tiers[parent] > tier for parent in parents):
            # In a lopsided tree a group skips this tier, and so stands for itself in it.
            waiting.append(group)
    by_name = {group.name: group for group in layer}
    # A storage fabric's one spine joins no PoDs, just as a shared leaf joins no racks.
    upper = without_leaves(links, shared_leaves(links))
    return waiting + [
        Group(switches, tuple(sorted(host for name in names for host in by_name[name].hosts)))
        for switches, names in _by_majority(upper)
    ]


def _by_majority(links: Links) -> list[tuple[frozenset[str], list[str]]]:
    """Switches that share more than half of the smaller one's members belong together."""
    members: Counter[str] = Counter()
    shared: Counter[tuple[str, str]] = Counter()
    for switches, count in Counter(links.values()).items():
        members.update(dict.fromkeys(switches, count))
        shared.update(dict.fromkeys(combinations(sorted(switches), 2), count))
    family = {switch: {switch} for switch in members}
    for (a, b), count in shared.items():
        if 2 * count > min(members[a], members[b]) and family[a] is not family[b]:
            small, large = sorted((family[a], family[b]), key=len)
            large |= small
            family.update(dict.fromkeys(small, large))
    lowest: dict[str, str] = {}
    for switch in sorted(family):
        if switch not in lowest:
            lowest.update(dict.fromkeys(family[switch], switch))
    joined: dict[str, list[str]] = {}
    for member, switches in sorted(links.items()):
        if votes := Counter(lowest[switch] for switch in switches):
            joined.setdefault(commonest(votes), []).append(member)
    return [(frozenset(family[name]), names) for name, names in joined.items()]
