"""Trays that are in another NVLink clique than the rest of their rack.

A clique is written `domain.number`. The domain is a rack's NVLink switches, and the number is a
partition of them. Racks differ in both, so this trait is never compared across a whole class.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from nodefacts_core.base.tallies import commonest, group_by, lists_by_key
from nodefacts_core.facts.devices import cliques_by_gpu
from nodefacts_core.facts.model import Facts
from nodefacts_core.fleet.member import rack_label
from nodefacts_core.health.differences import NO_CLIQUE, OddDevice
from nodefacts_core.health.equipment import has_a_clique

K = TypeVar("K")

_FEWEST_TRAYS = 4
# More trays than this in one clique are a partition that somebody has meant.
_MOST_STRAYS = 3
_GPUS_OF_A_FULL_DOMAIN = 72


class Tray(NamedTuple):
    node: str
    # Its rack, or else its nearest switch. It is empty where neither is known.
    place: str
    # That of most of its GPUs.
    clique: str
    gpus: int
    # Those of its GPUs that are in another.
    odd_gpus: tuple[OddDevice, ...]

    @property
    def domain(self) -> str:
        return self.clique.rpartition(".")[0]


class Stray(NamedTuple):
    node: str
    clique: str
    usual: str
    devices: tuple[OddDevice, ...] = ()


def tray_of(
    name: str, labels: Mapping[str, str], facts: Facts, topology_keys: Sequence[str]
) -> Tray | None:
    place = rack_label(labels) or next((labels[key] for key in topology_keys if key in labels), "")
    if not (cliques := cliques_by_gpu(facts)):
        return Tray(name, place, NO_CLIQUE, 0, ()) if has_a_clique(facts) is False else None
    own = commonest(Counter(cliques.values()))
    addresses = {
        gpu.get("index"): gpu.get("pci_address", "") for gpu in facts.instances("gpu.device")
    }
    odd = tuple(
        OddDevice(f"GPU {index}", addresses.get(index, ""), clique)
        for index, clique in cliques.items()
        if clique != own
    )
    return Tray(name, place, own, len(cliques), odd)


def strays_among(nodes: Sequence[Tray], is_one_expected: bool = False) -> list[Stray]:
    """Where one clique is expected, every other partition of a domain is astray, however large."""
    trays = [node for node in nodes if node.clique != NO_CLIQUE]
    if not trays:
        return []
    found = {
        tray.node: Stray(tray.node, tray.odd_gpus[0].value, tray.clique, tray.odd_gpus)
        for tray in trays
        if tray.odd_gpus
    }
    domains = group_by(trays, lambda tray: tray.domain)
    for in_domain in domains.values():
        found |= {one.node: one for one in _in_another_partition(in_domain, is_one_expected)}
    for in_place in group_by(trays, lambda tray: tray.place).values():
        found |= {one.node: one for one in _in_another_domain(in_place, domains)}
    for in_place in group_by(nodes, lambda tray: tray.place).values():
        found |= {one.node: one for one in _in_no_clique(in_place)}
    return list(found.values())


def partitions_among(nodes: Sequence[Tray], strays: Collection[str]) -> list[dict[str, list[str]]]:
    """Returns the nodes of each clique, for each domain that has several besides its strays."""
    trays = (one for one in nodes if one.clique != NO_CLIQUE and one.node not in strays)
    domains = group_by(trays, lambda tray: tray.domain).values()
    cliques = (lists_by_key((tray.clique, tray.node) for tray in domain) for domain in domains)
    return [partitions for partitions in cliques if len(partitions) > 1]


def _usual_clique(trays: Sequence[Tray]) -> str:
    return commonest(Counter(tray.clique for tray in trays if tray.clique != NO_CLIQUE))


def _rare(groups: Mapping[K, Sequence[Tray]]) -> list[Tray]:
    """Returns the trays of the groups that are too small to be meant."""
    total = sum(map(len, groups.values()))
    most = min(total // _FEWEST_TRAYS, _MOST_STRAYS)
    rare = [tray for group in groups.values() if len(group) <= most for tray in group]
    # A cloud hands out a few trays of many racks, and then none of them is the odd one.
    return rare if 3 * len(rare) <= total else []


def _in_another_partition(domain: Sequence[Tray], is_one_expected: bool) -> Iterator[Stray]:
    usual = _usual_clique(domain)
    for tray in domain if is_one_expected else _rare(group_by(domain, lambda tray: tray.clique)):
        if tray.clique != usual:
            yield Stray(tray.node, tray.clique, usual)


def _in_no_clique(place: Sequence[Tray]) -> Iterator[Stray]:
    for tray in _rare(group_by(place, lambda tray: tray.clique == NO_CLIQUE)):
        if tray.clique == NO_CLIQUE:
            yield Stray(tray.node, tray.clique, _usual_clique(place))


def _in_another_domain(
    place: Sequence[Tray], domains: Mapping[str, Sequence[Tray]]
) -> Iterator[Stray]:
    """A lone tray may be a new rack's first, so it is astray only beside a rack that lacks one."""
    here = group_by(place, lambda tray: tray.domain)
    # Where no rack is known, two trays in one domain are likelier a part of another rack.
    lone = [tray for tray in _rare(here) if tray.place or len(here[tray.domain]) == 1]
    racks = {name: domains[name] for name, trays in here.items() if trays[0] not in lone}
    largest = max(map(len, racks.values()))
    short = [name for name, trays in racks.items() if len(trays) < largest] or [
        name
        for name, trays in racks.items()
        if sum(tray.gpus for tray in trays) < _GPUS_OF_A_FULL_DOMAIN
    ]
    # With more short racks than lone trays, racks are simply not whole here.
    if 0 < len(short) <= len(lone):
        usual = " or ".join(sorted(_usual_clique(racks[name]) for name in short))
        yield from (Stray(tray.node, tray.clique, usual) for tray in lone)
