"""Which leaf each adapter of a group's hosts belongs on, where the fabric is cabled by rail.

Nothing but the hosts' agreement shows a rail: the adapter of one name goes to one leaf on most.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from nodefacts_core.base.tallies import group_by
from nodefacts_core.topology.graph import Graph, Group, Links

# Among fewer, the odd one cannot be told from the usual.
_FEWEST_HOSTS = 3
# Fewer hosts than this may agree on each adapter by chance, without being cabled alike.
_BEYOND_CHANCE = 8
_NO_LEAF: frozenset[str] = frozenset()


class OddCable(NamedTuple):
    adapter: str
    # The switches that it is on, which are none if its cable is missing, and those of its peers.
    is_on: frozenset[str]
    belongs_on: frozenset[str]


class Rails(NamedTuple):
    """The hosts of one leaf group that have the same adapters."""

    group: Group
    hosts: Sequence[str]
    # The leaves of each adapter that most hosts agree on.
    leaves: Links
    odd: Mapping[str, Sequence[OddCable]]

    @property
    def miscabled(self) -> int:
        return sum(any(cable.is_on for cable in cables) for cables in self.odd.values())


def rails_of(graph: Graph, groups: Collection[Group]) -> list[Rails]:
    """A few hosts may agree by chance, so like hosts of the whole fabric must be cabled by rail."""
    by_adapters: dict[frozenset[str], list[tuple[Sequence[str], Rails | None]]] = {}
    for group in groups:
        for adapters, hosts in _like_hosts(graph, group).items():
            if len(hosts) >= _FEWEST_HOSTS and len(adapters) > 1:
                rails = _agreed(graph, group, hosts, adapters)
                by_adapters.setdefault(adapters, []).append((hosts, rails))
    found = []
    for alike in by_adapters.values():
        total = sum(len(hosts) for hosts, _ in alike)
        agreed = [rails for _, rails in alike if rails]
        # Two top-of-rack switches take two cables in either order, so there nearly all must agree.
        are_pairs = all(len(set(rails.leaves.values())) == 2 for rails in agreed)
        is_chance = are_pairs and sum(one.miscabled for one in agreed) > max(total // 7, 1)
        if 2 * sum(len(rails.hosts) for rails in agreed) > total and not is_chance:
            found += agreed
    return found


def _like_hosts(graph: Graph, group: Group) -> dict[frozenset[str], list[str]]:
    """Machines of another type name their adapters otherwise. One that lacks a cable is alike."""
    named = (host for host in group.hosts if host in graph.adapters)
    kinds = group_by(named, lambda host: frozenset(graph.adapters[host]))
    like: dict[frozenset[str], list[str]] = {}

    def precedence(adapters: frozenset[str]) -> tuple[int, ...]:
        """If a third of the hosts have some cable, the others lack it, although they are more."""
        is_common = 3 * len(kinds[adapters]) >= len(group.hosts)
        return len(adapters) if is_common else 0, len(kinds[adapters]), len(adapters)

    for adapters in sorted(kinds, key=precedence, reverse=True):
        # A host with a further adapter is alike too, if it has all of the others' names.
        homes = (
            known
            for known in like
            if adapters <= known or (known <= adapters and len(adapters) < 2 * len(known))
        )
        like.setdefault(next(homes, adapters), []).extend(kinds[adapters])
    return like


def _agreed(
    graph: Graph, group: Group, hosts: Sequence[str], adapters: Collection[str]
) -> Rails | None:
    # Of two halves that differ, the one whose cables go to the leaves in their order is right.
    hosts = sorted(hosts, key=lambda host: _leaves_in_order(graph.adapters[host]))
    leaves, firm, on_the_fabric = {}, set(), 0
    for adapter in adapters:
        votes = Counter(filter(None, (graph.adapters[host].get(adapter) for host in hosts)))
        usual = max(votes, key=votes.__getitem__)
        # An adapter for storage is on leaves that are not the group's.
        on_the_fabric += any(switches <= group.switches for switches in votes)
        if usual <= group.switches and 2 * votes[usual] >= votes.total():
            leaves[adapter] = usual
            if 3 * votes[usual] >= 2 * votes.total():
                firm.add(adapter)
    if len({leaves[adapter] for adapter in firm}) < 2 or 2 * len(firm) < on_the_fabric:
        return None
    odd = {host: list(_odd_cables(graph.adapters[host], leaves)) for host in hosts}
    rails = Rails(group, sorted(hosts), leaves, {host: odd[host] for host in odd if odd[host]})
    sound = len(hosts) - rails.miscabled
    is_plain = len(leaves) == on_the_fabric and sound >= max(len(hosts) / 2, 2)
    return rails if is_plain or len(hosts) >= _BEYOND_CHANCE else None


def _leaves_in_order(own: Links) -> list[tuple[int, str]]:
    adapters = sorted(own, key=in_natural_order)
    return [in_natural_order(min(own[adapter])) for adapter in adapters]


def _odd_cables(own: Links, usual: Links) -> Iterator[OddCable]:
    if gone := _before_renumbering(own, usual):
        yield from (OddCable(adapter, _NO_LEAF, usual[adapter]) for adapter in gone)
        return
    # A driver may have named an adapter otherwise, and then its cable is still where it belongs.
    renamed = {switches for adapter, switches in own.items() if adapter not in usual}
    for adapter in sorted(usual, key=in_natural_order):
        is_on = own.get(adapter, _NO_LEAF)
        if is_on != usual[adapter] and usual[adapter] not in renamed:
            yield OddCable(adapter, is_on, usual[adapter])


def _before_renumbering(own: Links, usual: Links) -> list[str]:
    """Returns the adapters that are gone, if the kernel has given their names to the next ones."""
    names = sorted(usual, key=in_natural_order)
    if len(own) >= len(usual) or own.keys() != set(names[: len(own)]):
        return []
    kept = [name for name in names if usual[name] in own.values()]
    is_in_order = [usual[name] for name in kept] == [own[name] for name in names[: len(own)]]
    return [name for name in names if name not in kept] if is_in_order else []


def in_natural_order(name: str) -> tuple[int, str]:
    """mlx5_10 comes after mlx5_9."""
    return len(name), name
