"""Joining all nodes' facts and the operator's files into one position for each node."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from nodefacts_core.base.text import some
from nodefacts_core.config.cluster import Config
from nodefacts_core.config.topology import GROUP_LAYERS
from nodefacts_core.facts.model import Facts
from nodefacts_core.topology.graph import Graph, Group, cabling_faults, layers_of
from nodefacts_core.topology.names import as_name
from nodefacts_core.topology.position import NOT_LOCATED, NOWHERE, Position
from nodefacts_core.topology.sources.cloud import cloud_path
from nodefacts_core.topology.sources.files import Wiring
from nodefacts_core.topology.sources.ibnetdiscover import Dump
from nodefacts_core.topology.sources.lldp import fabric_neighbours, has_rdma, name_switches

# The switches that each name last stood for, by source and layer.
Memory = Mapping[tuple[str, int, str], frozenset[str]]


@dataclass(frozen=True, slots=True)
class NodeInputs:
    facts: Facts
    labels: Mapping[str, str] = field(default_factory=dict)
    carried: Position = NOWHERE


def locate(
    nodes: Mapping[str, NodeInputs], wiring: Wiring, config: Config, memory: Memory
) -> tuple[dict[str, Position], Memory]:
    locator = _Locator(nodes, wiring, config, memory)
    return dict(locator.positions()), {**memory, **locator.named}


class _Locator:
    def __init__(
        self, nodes: Mapping[str, NodeInputs], wiring: Wiring, config: Config, memory: Memory
    ) -> None:
        self._nodes, self._wiring, self._config, self._memory = nodes, wiring, config, memory
        self.named: dict[tuple[str, int, str], frozenset[str]] = {}
        # What else a switch goes by: its name before cleaning, and its chassis ID.
        self._aliases: dict[str, tuple[str, ...]] = {}

    def positions(self) -> Iterator[tuple[str, Position]]:
        wiring, nodes = self._wiring, self._nodes
        heard, unusable = self._lldp_graph()
        sources = []
        if wiring.infiniband:
            sources.append(self._place("ibnetdiscover", self._infiniband_graph(wiring.infiniband)))
        if wiring.slurm:
            sources.append(self._place("topology.conf", self._with_node_names(wiring.slurm)))
        sources.append(self._place("LLDP", heard))
        for name, node in nodes.items():
            cloud = cloud_path(node.labels) if self._config.cloud_labels else ()
            if path := wiring.map.nodes.get(name) or wiring.map.nodes.get(_short(name)):
                faults = self._disagreement(path[0], heard.hosts.get(name, frozenset()))
                yield name, Position(path, "map", "the topology map", faults)
            elif cloud:
                yield name, Position(cloud, "cloud", "the cloud's own labels")
            elif found := next((source[name] for source in sources if name in source), None):
                more = unusable.get(name, ()) if found.source == "LLDP" else ()
                # The dump may yet place it, by GUIDs that are not known now.
                unsure = self._lacks_guids(node) and found.source != "ibnetdiscover"
                yield name, replace(found, faults=(*found.faults, *more), unsure=unsure)
            elif node.facts["network.lldp"].blind or name in unusable or self._lacks_guids(node):
                yield name, replace(NOT_LOCATED, faults=unusable.get(name, ()))
            else:
                yield name, Position(faults=self._not_in_dump(node))

    def _lacks_guids(self, node: NodeInputs) -> bool:
        adapters = node.facts["network.infiniband"]
        hidden = adapters.blind or (not adapters.feature and has_rdma(node.facts))
        return hidden and self._wiring.infiniband is not None

    def _lldp_graph(self) -> tuple[Graph, dict[str, tuple[str, ...]]]:
        found = {n: fabric_neighbours(node.facts, self._config) for n, node in self._nodes.items()}
        names = name_switches(neighbours for neighbours, _ in found.values())
        self._aliases = {name: (given, chassis) for chassis, (name, given) in names.items()}
        hosts = {
            node: frozenset(names[one.get("chassis_id", "")][0] for one in neighbours)
            for node, (neighbours, _) in found.items()
            if neighbours
        }
        return Graph(hosts), {node: tuple(faults) for node, (_, faults) in found.items() if faults}

    def _infiniband_graph(self, dump: Dump) -> Graph:
        owners = {
            port.get("node_guid", ""): name
            for name, node in self._nodes.items()
            for port in node.facts.instances("network.infiniband")
        }
        return self._with_node_names(dump.graph(owners))

    def _with_node_names(self, graph: Graph) -> Graph:
        """Files tend to have a host's short name where Kubernetes has its full one."""
        shorts = Counter(map(_short, self._nodes))
        full = {
            _short(n): n for n in self._nodes if shorts[_short(n)] == 1 and n not in graph.hosts
        }
        hosts = {
            host if host in self._nodes else full.get(_short(host), host): leaves
            for host, leaves in graph.hosts.items()
        }
        return replace(graph, hosts=hosts)

    def _not_in_dump(self, node: NodeInputs) -> tuple[str, ...]:
        ports = node.facts.instances("network.infiniband")
        if self._wiring.infiniband and any(p.get("link_layer") == "InfiniBand" for p in ports):
            return ("none of its adapters is in the ibnetdiscover dump; make a new dump",)
        return ()

    def _disagreement(self, mapped: str, leaves: frozenset[str]) -> tuple[str, ...]:
        """Only a name that is some switch's own can be told to be the wrong one."""
        if leaves and mapped not in leaves and mapped in self._aliases:
            return (
                (
                    f"the topology map puts it under {mapped}, but LLDP hears "
                    f"{some(sorted(leaves))}; update the map"
                ),
            )
        return ()

    def _place(self, source: str, graph: Graph) -> dict[str, Position]:
        layers = layers_of(graph)
        paths: dict[str, list[str]] = {host: [] for host in graph.hosts}
        for index, layer in enumerate(layers):
            for group, name in self._names(source, index, layer):
                for host in group.hosts:
                    paths[host].append(name)
        faults: dict[str, list[str]] = {}
        for host, fault in cabling_faults(graph, layers[0] if layers else ()):
            faults.setdefault(host, []).append(fault)
        positions = {}
        for group in layers[0] if layers else ():
            stated = self._stated_layers(group)
            for host in filter(self._nodes.__contains__, group.hosts):
                steps = dict(enumerate(paths[host])) | stated
                path = tuple(steps.get(index, "") for index in range(max(steps) + 1))
                because = f"{source}: cabled to {some(sorted(graph.hosts[host]))}"
                positions[host] = Position(path, source, because, tuple(faults.get(host, ())))
        return positions

    def _names(
        self, source: str, index: int, layer: Sequence[Group]
    ) -> Iterator[tuple[Group, str]]:
        """A group keeps the name that most of its nodes carry, even if that switch is down."""
        votes = {group: self._carried_names(source, index, group) for group in layer}
        everywhere: Counter[str] = Counter()
        for names in votes.values():
            everywhere.update(names)
        switches = {switch for group in layer for switch in group.switches}
        for group, names in votes.items():
            old = min(names, key=lambda name: (-names[name], name), default="")
            keeps = (
                2 * names[old] > everywhere[old]
                and (old in group.switches or old not in switches)
                and not group.switches.isdisjoint(self._memory.get((source, index, old), switches))
            )
            name = old if keeps else group.name
            self.named[source, index, name] = group.switches
            yield group, name

    def _carried_names(self, source: str, index: int, group: Group) -> Counter[str]:
        known = (self._nodes[host].carried for host in group.hosts if host in self._nodes)
        names = (name for one in known if one.source == source for name in one.path[index:][:1])
        return Counter(filter(None, names) if self._config.stable_names else ())

    def _stated_layers(self, group: Group) -> dict[int, str]:
        """What the map, or else the pattern, says of a group's leaves, by majority."""
        votes: dict[int, Counter[str]] = {}
        pattern, mapped = self._config.switch_pattern, self._wiring.map.switches
        for leaf in group.switches:
            names = (*self._aliases.get(leaf, ()), leaf)
            found = pattern.groups_in(names[0] or leaf) if pattern else {}
            steps = {GROUP_LAYERS[name]: as_name(text) for name, text in found.items()}
            steps |= enumerate(next((mapped[name] for name in names if name in mapped), ()), 1)
            for index, step in steps.items():
                votes.setdefault(index, Counter())[step] += 1
        return {i: min(names, key=lambda n: (-votes[i][n], n)) for i, names in votes.items()}


def _short(host: str) -> str:
    # cn-hongkong.10.1.0.12 and 10.1.0.12 have no short form.
    head, _, rest = host.lower().partition(".")
    return host if rest[:1].isdigit() else head
