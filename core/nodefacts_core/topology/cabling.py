"""How each host's cables differ from those of the rest of its leaf group."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from nodefacts_core.base.text import some
from nodefacts_core.topology.graph import Graph, Group, Links
from nodefacts_core.topology.rails import OddCable, Rails

# The advice that ends a fault. A table leaves it out.
CHECK_THE_CABLE = "; check that cable"


class _OddLinks(NamedTuple):
    # A host's leaves outside its group, and the group's leaves that it lacks.
    stray: frozenset[str]
    missing: frozenset[str]


def cabling_faults(
    graph: Graph, groups: Collection[Group], all_rails: Collection[Rails]
) -> dict[str, list[str]]:
    faults: defaultdict[str, list[str]] = defaultdict(list)
    for group in groups:
        # One node of the group carries the fault, so that it is said once.
        for leaf, peer in graph.stray_links:
            if leaf in group.switches:
                faults[min(group.hosts)].append(
                    f"its leaf {leaf} is cabled to {peer}, unlike other leaves{CHECK_THE_CABLE}"
                )
    # A fault of a rail names the adapter, so the links that it accounts for are not said again.
    said: dict[str, frozenset[str]] = {}
    for rails in all_rails:
        for host, cables in rails.odd.items():
            faults[host] += _of_rails(cables, graph.adapters[host], rails.group)
            said[host] = frozenset().union(*(one.is_on | one.belongs_on for one in cables))
    for host, odd in _odd_links(graph, groups).items():
        known = said.get(host, frozenset())
        if texts := list(_of_links(graph, host, odd.stray - known, odd.missing - known)):
            faults[host] += texts
    return dict(faults)


def _of_rails(cables: Sequence[OddCable], own: Links, group: Group) -> Iterator[str]:
    """A swap is one fault, since whoever followed two such lines would undo the repair."""
    left = list(cables)
    while left:
        one = left.pop(0)
        mirrored = (c for c in left if (c.is_on, c.belongs_on) == (one.belongs_on, one.is_on))
        if (other := next(mirrored, None)) is None:
            yield _of_a_rail(one, own, group)
            continue
        left.remove(other)
        here, there = _named(one.is_on), _named(other.is_on)
        yield (
            f"swapped rails: {one.adapter} is on {here} and {other.adapter} on {there}, where its "
            f"peers have {one.adapter} on {there} and {other.adapter} on {here}; exchange the two "
            "cables"
        )


def _of_a_rail(cable: OddCable, own: Links, group: Group) -> str:
    adapter, is_on, belongs_on = cable.adapter, _named(cable.is_on), _named(cable.belongs_on)
    if not cable.is_on:
        missing = f"a rail is missing: no link to {belongs_on}, where its peers have {adapter}"
        if adapter in own:
            return (
                f"{missing}; its own {adapter} is on {_named(own[adapter])}, which happens when "
                "an adapter is gone and the next one has taken its name; check the adapters and "
                "their cables"
            )
        return f"{missing}; its own {adapter} is on no switch{CHECK_THE_CABLE}"
    if not cable.is_on <= group.switches:
        return (
            f"miscabled: a link goes to {is_on}, outside its group; that link belongs to "
            f"{adapter}, which its peers have on {belongs_on}{CHECK_THE_CABLE}"
        )
    return (
        f"miscabled: {adapter} is on {is_on}, and its peers have it on {belongs_on}"
        + CHECK_THE_CABLE
    )


def _named(switches: Collection[str]) -> str:
    return some(sorted(switches))


def _odd_links(graph: Graph, groups: Collection[Group]) -> dict[str, _OddLinks]:
    found, links = {}, 0
    for group in groups:
        cables = Counter(leaf for host in group.hosts for leaf in graph.hosts[host])
        # With a tie, as between two hosts, the one that has the cable is taken to be right.
        usual = frozenset(leaf for leaf in group.switches if 2 * cables[leaf] >= len(group.hosts))
        links += cables.total()
        if _is_top_of_rack(graph, group):
            continue
        for host in group.hosts:
            odd = _OddLinks(graph.hosts[host] - group.switches, usual - graph.hosts[host])
            if odd.stray or odd.missing:
                found[host] = odd
    # Where hosts are plugged into whichever leaf had a free port, no link is out of place.
    odd_links = sum(len(odd.stray) + len(odd.missing) for odd in found.values())
    return found if 4 * odd_links <= links or len(found) <= 2 else {}


def _is_top_of_rack(graph: Graph, group: Group) -> bool:
    """Most hosts have several adapters, all on one leaf. When that is full, one spills over."""
    on_one_leaf = (
        len(graph.hosts[host]) == 1
        and sum(leaves == graph.hosts[host] for leaves in graph.adapters.get(host, {}).values()) > 1
        for host in group.hosts
    )
    return 2 * sum(on_one_leaf) > len(group.hosts)


def _of_links(
    graph: Graph, host: str, stray: frozenset[str], missing: frozenset[str]
) -> Iterator[str]:
    if stray:
        own = graph.adapters.get(host, {})
        adapters = [adapter for adapter, leaves in own.items() if not leaves.isdisjoint(stray)]
        advice = f"; check the cable of {some(adapters)}" if adapters else CHECK_THE_CABLE
        yield f"miscabled: a link goes to {_named(stray)}, outside its group{advice}"
    if missing:
        yield (
            f"a rail is missing: no link to {_named(missing)}, although its neighbours have one"
            + CHECK_THE_CABLE
        )
