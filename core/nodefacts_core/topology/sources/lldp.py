"""The leaf switches that a node hears by LLDP."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nodefacts_core.base.tallies import group_by
from nodefacts_core.base.text import some
from nodefacts_core.config.cluster import Config
from nodefacts_core.facts.model import Facts, Instance
from nodefacts_core.topology.graph import Graph
from nodefacts_core.topology.names import as_name


def has_rdma(facts: Facts) -> bool:
    """PCI counts too, since the adapters vanish while their driver is replaced."""
    on_pci = (device.get("vendor") == "15b3" for device in facts.instances("pci.device"))
    return bool(facts.instances("network.infiniband")) or any(on_pci)


def fabric_neighbours(facts: Facts, config: Config) -> tuple[list[Instance], list[str]]:
    """Returns one neighbour for each interface of the fabric, and what is wrong with the rest."""
    heard = facts.instances("network.lldp")
    if pattern := config.fabric_interfaces:
        chosen = [one for one in heard if pattern.found_in(one.get("interface", ""))]
    elif has_rdma(facts):
        # A management switch would join every rack into one.
        chosen = [one for one in heard if one.get("rdma") == "true"]
    else:
        chosen = list(heard)
    if heard and not chosen:
        names = some(sorted({one.get("interface", "") for one in heard}))
        fault = (
            f"LLDP is heard only on {names}, which is not part of the fabric; if it is, name it "
            "in topology.interfaces"
        )
        return [], [fault]
    by_interface = group_by(chosen, lambda one: one.get("interface", ""))
    neighbours, faults = [], []
    for interface, found in by_interface.items():
        found = [one for one in found if one.get("bridge") == "true"] or found
        if len({one.get("chassis_id") for one in found}) == 1:
            neighbours.append(found[0])
        else:
            faults.append(
                f"{interface} hears {len(found)} neighbours and is ignored; is there a switch "
                "in between that passes LLDP on?"
            )
    return neighbours, faults


def name_switches(neighbours: Iterable[Sequence[Instance]]) -> dict[str, tuple[str, str]]:
    """Gives each chassis ID a name that is legal and unique, and the switch's own name."""
    said = Counter(
        (one.get("chassis_id", ""), one.get("system_name", "")) for n in neighbours for one in n
    )
    # While a switch is being renamed, its hosts disagree.
    given = dict(sorted(said, key=lambda pair: (said[pair], pair)))
    bearers = Counter(given.values())
    names = {}
    for chassis, name in given.items():
        if not name:
            legal = as_name(chassis.replace(":", "-"))
        elif bearers[name] > 1:
            legal = as_name(name, identity=chassis)
        else:
            legal = as_name(name)
        names[chassis] = (legal, name)
    return names


class HeardSwitch(NamedTuple):
    given_name: str
    chassis_id: str


@dataclass(frozen=True, slots=True)
class LldpTopology:
    graph: Graph
    # By the name that the graph has for each.
    switches: Mapping[str, HeardSwitch]
    # By node: why some of its neighbours cannot be used.
    faults: Mapping[str, tuple[str, ...]]


def lldp_topology(nodes: Mapping[str, Facts], config: Config) -> LldpTopology:
    found = {name: fabric_neighbours(facts, config) for name, facts in nodes.items()}
    names = name_switches(neighbours for neighbours, _ in found.values())
    legal_names = {chassis: legal for chassis, (legal, _) in names.items()}
    hosts = {
        node: frozenset(legal_names[one.get("chassis_id", "")] for one in neighbours)
        for node, (neighbours, _) in found.items()
        if neighbours
    }
    adapters = {
        node: {
            one.get("interface", ""): frozenset({legal_names[one.get("chassis_id", "")]})
            for one in neighbours
        }
        for node, (neighbours, _) in found.items()
        if neighbours
    }
    switches = {legal: HeardSwitch(given, chassis) for chassis, (legal, given) in names.items()}
    faults = {node: tuple(faults) for node, (_, faults) in found.items() if faults}
    return LldpTopology(Graph(hosts, adapters=adapters), switches, faults)
