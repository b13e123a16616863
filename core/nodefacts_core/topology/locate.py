"""The table of topology sources, and the choice among them of one position for each node."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from nodefacts_core.base.text import some
from nodefacts_core.config.cluster import Config
from nodefacts_core.facts.model import Facts
from nodefacts_core.topology.grouping import Grouping, Memory, NodeInputs, short_name
from nodefacts_core.topology.position import NOT_LOCATED, NOWHERE, Position
from nodefacts_core.topology.rails import Rails
from nodefacts_core.topology.sources.cloud import cloud_path
from nodefacts_core.topology.sources.files import Wiring
from nodefacts_core.topology.sources.ibnetdiscover import Owner
from nodefacts_core.topology.sources.lldp import has_rdma


@dataclass(frozen=True, slots=True, kw_only=True)
class TopologySource:
    # A Node records it, so it never changes.
    name: str
    # Its answer for each node. One with no path is `unsure` if the source may yet place that node.
    positions: Callable[[Grouping, str], Mapping[str, Position]]
    # The features that it reads. Sources are handed no others.
    reads: tuple[str, ...] = ()
    # It is an operator's file, and so policy and not a fact.
    is_file: bool = False
    # A node's position depends on the other nodes, so a new master first waits to hear them.
    needs_all_nodes: bool = False


def _from_map(grouping: Grouping, source: str) -> dict[str, Position]:
    paths, heard, positions = grouping.wiring.map.nodes, grouping.heard, {}
    for name in grouping.nodes:
        if not (path := paths.get(name) or paths.get(short_name(name))):
            continue
        (leaf, *_), leaves = path, heard.graph.hosts.get(name, frozenset())
        faults = []
        # Only a name that is some switch's own can be told to be the wrong one.
        if leaves and leaf not in leaves and leaf in heard.switches:
            hears = some(sorted(leaves))
            faults.append(
                f"the topology map puts it under {leaf}, but LLDP hears {hears}; update the map"
            )
        positions[name] = Position(path, source, "the topology map", tuple(faults))
    return positions


def _from_cloud(grouping: Grouping, source: str) -> dict[str, Position]:
    if not grouping.config.cloud_labels:
        return {}
    paths = {name: cloud_path(node.labels) for name, node in grouping.nodes.items()}
    return {
        name: Position(path, source, "the cloud's own labels")
        for name, path in paths.items()
        if path
    }


def _from_ibnetdiscover(grouping: Grouping, source: str) -> dict[str, Position]:
    if (dump := grouping.wiring.infiniband) is None:
        return {}
    ports = {
        name: node.facts.instances("network.infiniband") for name, node in grouping.nodes.items()
    }
    owners = {
        port.get("node_guid", ""): Owner(name, port.get("name", ""))
        for name in ports
        for port in ports[name]
    }
    graph = dump.graph(owners, grouping.config)
    positions = grouping.place(source, grouping.with_node_names(graph))
    for name in grouping.nodes.keys() - positions.keys():
        facts = grouping.nodes[name].facts
        adapters = facts["network.infiniband"]
        if adapters.blind or (not adapters.feature and has_rdma(facts)):
            positions[name] = NOT_LOCATED  # Its GUIDs are not known now.
        elif any(port.get("node_guid") in dump.leaves for port in ports[name]):
            # A management host on the spines is in order. A GPU node there is not.
            if facts.instances("accelerator.device"):
                fault = "it is cabled to no leaf of the compute fabric; check its cables"
                positions[name] = Position(faults=(fault,))
        elif any(port.get("link_layer") == "InfiniBand" for port in ports[name]):
            fault = "none of its adapters is in the ibnetdiscover dump; make a new dump"
            positions[name] = Position(faults=(fault,))
    return positions


def _from_slurm(grouping: Grouping, source: str) -> dict[str, Position]:
    if (graph := grouping.wiring.slurm) is None:
        return {}
    return grouping.place(source, grouping.with_node_names(graph))


def _from_lldp(grouping: Grouping, source: str) -> dict[str, Position]:
    positions = grouping.place(source, grouping.heard.graph)
    for name, node in grouping.nodes.items():
        faults = grouping.heard.faults.get(name, ())
        if found := positions.get(name):
            positions[name] = replace(found, faults=(*found.faults, *faults))
        elif faults or node.facts["network.lldp"].blind:
            positions[name] = replace(NOT_LOCATED, faults=faults)
    return positions


# The first source that places a node wins.
TOPOLOGY_SOURCES = (
    TopologySource(name="map", positions=_from_map, reads=("network.lldp",), is_file=True),
    TopologySource(name="cloud", positions=_from_cloud),
    TopologySource(
        name="ibnetdiscover",
        positions=_from_ibnetdiscover,
        reads=("network.infiniband", "pci.device", "accelerator.device"),
        is_file=True,
        needs_all_nodes=True,
    ),
    TopologySource(name="topology.conf", positions=_from_slurm, is_file=True, needs_all_nodes=True),
    TopologySource(
        name="LLDP",
        positions=_from_lldp,
        reads=("network.lldp", "network.infiniband", "pci.device"),
        needs_all_nodes=True,
    ),
)
FEATURES_READ = sorted({name for source in TOPOLOGY_SOURCES for name in source.reads})


class Located(NamedTuple):
    positions: dict[str, Position]
    memory: Memory
    rails: Sequence[Rails] = ()


def locate(
    nodes: Mapping[str, NodeInputs], wiring: Wiring, config: Config, memory: Memory
) -> Located:
    handed = {
        name: NodeInputs(
            Facts({one: node.facts[one] for one in FEATURES_READ}), node.labels, node.carried
        )
        for name, node in nodes.items()
    }
    grouping = Grouping(handed, wiring, config, memory)
    answers = [source.positions(grouping, source.name) for source in TOPOLOGY_SOURCES]
    positions = {name: _choose([one[name] for one in answers if name in one]) for name in nodes}
    # A map or a Slurm file may place a node, but only the cables can show that they are wrong.
    for name, faults in grouping.cabling.items():
        if name in positions:
            known = positions[name].faults
            positions[name] = replace(
                positions[name], faults=tuple(dict.fromkeys((*known, *faults)))
            )
    if wiring.slurm and wiring.slurm.blocks:
        for name, block in grouping.with_node_names(wiring.slurm).blocks.items():
            if name in positions:
                positions[name] = replace(positions[name], block=block)
    return Located(positions, {**memory, **grouping.named}, grouping.rails)


def _choose(answers: Sequence[Position]) -> Position:
    """A position is unsure while a source that would win over it may yet answer."""
    unsure: list[Position] = []
    for answer in answers:
        if answer.path:
            return replace(answer, unsure=True) if unsure else answer
        if answer.unsure:
            unsure.append(answer)
    faults = tuple(fault for answer in unsure or answers for fault in answer.faults)
    return replace(NOT_LOCATED if unsure else NOWHERE, faults=faults)
