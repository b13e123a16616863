"""Trays that are in another NVLink clique than the rest of their rack.

A clique is written `domain.number`. The domain is a rack's NVLink switches, and the number is a
partition of them. Racks differ in both, so this trait is never compared across a whole class.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from nodefacts_core.base.tallies import commonest, group_by
from nodefacts_core.facts.devices import cliques_by_gpu
from nodefacts_core.facts.model import Facts
from nodefacts_core.fleet.member import rack_label
from nodefacts_core.health.differences import OddDevice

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
    if not (cliques := cliques_by_gpu(facts)):
        return None
    own = commonest(Counter(cliques.values()))
    addresses = {
        gpu.get("index"): gpu.get("pci_address", "") for gpu in facts.instances("gpu.device")
    }
    odd = tuple(
        OddDevice(f"GPU {index}", addresses.get(index, ""), clique)
        for index, clique in cliques.items()
        if clique != own
    )
    switch = next((labels[key] for key in topology_keys if key in labels), "")
    return Tray(name, rack_label(labels) or switch, own, len(cliques), odd)


def strays_among(trays: Sequence[Tray]) -> list[Stray]:
    found = {
        tray.node: Stray(tray.node, tray.odd_gpus[0].value, tray.clique, tray.odd_gpus)
        for tray in trays
        if tray.odd_gpus
    }
    domains = group_by(trays, lambda tray: tray.domain)
    for in_domain in domains.values():
        found |= {one.node: one for one in _in_another_partition(in_domain)}
    for in_place in group_by(trays, lambda tray: tray.place).values():
        found |= {one.node: one for one in _in_another_domain(in_place, domains)}
    return list(found.values())


def _usual_clique(trays: Sequence[Tray]) -> str:
    return commonest(Counter(tray.clique for tray in trays))


def _rare(groups: Mapping[str, Sequence[Tray]]) -> list[Tray]:
    """Returns the trays of the groups that are too small to be meant."""
    total = sum(map(len, groups.values()))
    most = min(total // _FEWEST_TRAYS, _MOST_STRAYS)
    rare = [tray for group in groups.values() if len(group) <= most for tray in group]
    # A cloud hands out a few trays of many racks, and then none of them is the odd one.
    return rare if 3 * len(rare) <= total else []


def _in_another_partition(domain: Sequence[Tray]) -> Iterator[Stray]:
    for tray in _rare(group_by(domain, lambda tray: tray.clique)):
        yield Stray(tray.node, tray.clique, _usual_clique(domain))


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
