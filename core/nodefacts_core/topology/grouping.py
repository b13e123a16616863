"""From a graph of cables to positions, with names that stay the same when a switch goes."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from nodefacts_core.base.tallies import commonest
from nodefacts_core.base.text import some
from nodefacts_core.config.cluster import Config
from nodefacts_core.config.topology import GROUP_LAYERS
from nodefacts_core.facts.model import Facts
from nodefacts_core.topology.cabling import cabling_faults
from nodefacts_core.topology.graph import Graph, Group, compute_fabric, layers_of
from nodefacts_core.topology.names import as_name
from nodefacts_core.topology.position import NOWHERE, Position
from nodefacts_core.topology.rails import Rails, rails_of
from nodefacts_core.topology.sources.files import Wiring
from nodefacts_core.topology.sources.lldp import lldp_topology

# The switches that each name last stood for, by source and layer.
Memory = Mapping[tuple[str, int, str], frozenset[str]]


@dataclass(frozen=True, slots=True)
class NodeInputs:
    facts: Facts
    labels: Mapping[str, str] = field(default_factory=dict)
    # The position that the Node's labels show now.
    carried: Position = NOWHERE


class Grouping:
    """What all sources work from, for one pass over the cluster."""

    def __init__(
        self, nodes: Mapping[str, NodeInputs], wiring: Wiring, config: Config, memory: Memory
    ) -> None:
        self.nodes, self.wiring, self.config, self._memory = nodes, wiring, config, memory
        self.named: dict[tuple[str, int, str], frozenset[str]] = {}
        # The rails that the sources of cables show, and the faults of the hosts on them.
        self.rails: list[Rails] = []
        self.cabling: dict[str, list[str]] = {}
        self.heard = lldp_topology({name: node.facts for name, node in nodes.items()}, config)

    def with_node_names(self, graph: Graph) -> Graph:
        """Files tend to have a host's short name where Kubernetes has its full one."""
        bearers = Counter(map(short_name, self.nodes))
        full = {
            short_name(name): name
            for name in self.nodes
            if bearers[short_name(name)] == 1 and name not in graph.hosts
        }

        def node_of(host: str) -> str:
            return host if host in self.nodes else full.get(short_name(host), host)

        names = {host: node_of(host) for host in (*graph.hosts, *graph.blocks)}
        return replace(
            graph,
            hosts={names[host]: leaves for host, leaves in graph.hosts.items()},
            blocks={names[host]: block for host, block in graph.blocks.items()},
            adapters={names.get(host, host): own for host, own in graph.adapters.items()},
        )

    def place(self, source: str, graph: Graph) -> dict[str, Position]:
        graph = compute_fabric(graph, self.config.ignores_switch)
        layers = layers_of(graph)
        leaf_groups = next(iter(layers), [])
        paths: dict[str, list[str]] = {host: [] for host in graph.hosts}
        for index, layer in enumerate(layers):
            for group, name in self._names(source, index, layer):
                for host in group.hosts:
                    paths[host].append(name)
        rails = rails_of(graph, leaf_groups)
        self.rails += rails
        faults = cabling_faults(graph, leaf_groups, rails)
        for host in (host for one in rails for host in one.hosts if host in faults):
            self.cabling.setdefault(host, []).extend(faults[host])
        positions = {}
        for group in leaf_groups:
            stated = self._stated_layers(group)
            for host in (host for host in group.hosts if host in self.nodes):
                steps = dict(enumerate(paths[host])) | stated
                path = tuple(steps.get(index, "") for index in range(max(steps) + 1))
                because = f"{source}: cabled to {some(sorted(graph.hosts[host]))}"
                positions[host] = Position(path, source, because, tuple(faults.get(host, ())))
        return positions

    def _names(
        self, source: str, index: int, layer: Sequence[Group]
    ) -> Iterator[tuple[Group, str]]:
        """A group keeps the name that most of its nodes carry, even if that switch is down."""
        votes = {group: self._current_names(source, index, group) for group in layer}
        everywhere: Counter[str] = Counter()
        for names in votes.values():
            everywhere.update(names)
        switches = {switch for group in layer for switch in group.switches}
        for group, names in votes.items():
            old = commonest(names)
            has_most_bearers = 2 * names[old] > everywhere[old]
            is_another_groups_switch = old in switches and old not in group.switches
            stood_for = self._memory.get((source, index, old), switches)
            is_same_group = not group.switches.isdisjoint(stood_for)
            keeps_name = has_most_bearers and is_same_group and not is_another_groups_switch
            name = old if keeps_name else group.name
            self.named[source, index, name] = group.switches
            yield group, name

    def _current_names(self, source: str, index: int, group: Group) -> Counter[str]:
        if not self.config.stable_names:
            return Counter()
        current = (self.nodes[host].carried for host in group.hosts if host in self.nodes)
        names = (
            one.path[index] for one in current if one.source == source and index < len(one.path)
        )
        return Counter(filter(None, names))

    def _stated_layers(self, group: Group) -> dict[int, str]:
        """What the map, or else the pattern, says of a group's leaves, by majority."""
        votes: dict[int, Counter[str]] = {}
        pattern, mapped = self.config.switch_pattern, self.wiring.map.switches
        for leaf in group.switches:
            switch = self.heard.switches.get(leaf)
            spellings = (switch.given_name, switch.chassis_id, leaf) if switch else (leaf,)
            found = pattern.groups_in((switch and switch.given_name) or leaf) if pattern else {}
            steps = {GROUP_LAYERS[name]: as_name(text) for name, text in found.items()}
            steps |= enumerate(next((mapped[name] for name in spellings if name in mapped), ()), 1)
            for index, step in steps.items():
                votes.setdefault(index, Counter())[step] += 1
        return {index: commonest(names) for index, names in votes.items()}


def short_name(host: str) -> str:
    # cn-hongkong.10.1.0.12 and 10.1.0.12 have no short form.
    head, _, rest = host.lower().partition(".")
    return host if rest[:1].isdigit() else head
