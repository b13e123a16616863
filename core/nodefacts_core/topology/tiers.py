"""Which switches of a cabled fabric are leaves, spines and cores.

A fat tree looks the same from its cores as from its leaves, so only the hosts show which way is
up. Management and storage hosts hang on any tier, so the tiers follow the bulk of the hosts.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import combinations

from nodefacts_core.base.tallies import group_by
from nodefacts_core.topology.graph import Graph, Links
from nodefacts_core.topology.shared import shared_leaves, without_leaves
from nodefacts_core.topology.strays import on_the_main_fabric, stray_links, without_links

_SPINE, _CORE = 1, 2


def tiered(hosts: Links, peers: Links) -> Graph:
    """`hosts` has each host's switches, and `peers` each switch's. Hosts above the leaves go."""
    hosts = on_the_main_fabric(hosts, _fabrics(hosts, peers))
    strays = stray_links(_attached(hosts, frozenset()), peers)
    peers = without_links(peers, strays)
    shared = _shared_by_compute_hosts(hosts, peers)
    hosts = without_leaves(hosts, shared)
    attached = _attached(hosts, shared)
    leaves = _compute_leaves(attached, _without(peers, shared))
    tiers = _distances(leaves, _without(peers, shared))
    side_leaves = shared | {one for one in attached if _is_side_leaf(one, tiers, peers)}
    tiers = _distances(leaves, _without(peers, side_leaves)) | dict.fromkeys(side_leaves, 0)
    # Those that only a side leaf leads to are leaves too.
    tiers = dict.fromkeys(attached, 0) | tiers
    parents = {
        switch: frozenset(peer for peer in peers.get(switch, ()) if tiers.get(peer, 0) > tier)
        for switch, tier in tiers.items()
    }
    above = frozenset(switch for switch in attached if tiers[switch])
    on_leaves = {host: switches - above for host, switches in hosts.items()} if above else hosts
    placed = {host: own for host, own in on_leaves.items() if own}
    return Graph(placed, parents, tiers, stray_links=tuple(strays))


def _fabrics(hosts: Links, peers: Links) -> dict[str, str]:
    """Gives each switch one name for all that it can reach."""
    found: dict[str, str] = {}
    for switch in sorted(set().union(*set(hosts.values()))):
        if switch not in found:
            found.update(dict.fromkeys(_distances({switch}, peers), switch))
    return found


def _attached(hosts: Links, ignored: frozenset[str]) -> dict[str, set[str]]:
    attached: dict[str, set[str]] = {}
    for host, switches in hosts.items():
        for switch in switches - ignored:
            attached.setdefault(switch, set()).add(host)
    return attached


def _shared_by_compute_hosts(hosts: Links, peers: Links) -> frozenset[str]:
    """A spine or a core that some management hosts share is still a spine or a core."""
    if not (shared := shared_leaves(hosts)):
        return shared
    leaves = _compute_leaves(_attached(hosts, shared), peers)
    return frozenset(one for own in hosts.values() if own & leaves for one in own & shared)


def _compute_leaves(attached: Mapping[str, set[str]], peers: Links) -> set[str]:
    """Leaves are an even number of hops apart, so one half of each fabric holds them all."""

    def weight(switches: Collection[str]) -> int:
        # Hosts times cables, so that neither a few well-cabled hosts nor many single ones win.
        cables = sum(len(attached[switch]) for switch in switches)
        return cables * len(set().union(*(attached[switch] for switch in switches)))

    leaves: set[str] = set()
    seen: set[str] = set()
    for start in sorted(attached, key=lambda switch: (-len(attached[switch]), switch)):
        if start not in seen:
            hops = _distances({start}, peers)
            seen.update(hops)
            halves = ([s for s in hops if s in attached and hops[s] % 2 == odd] for odd in (0, 1))
            leaves |= _without_cores(max(halves, key=weight), attached, peers)
    return leaves


def _without_cores(
    switches: Iterable[str], attached: Mapping[str, set[str]], peers: Links
) -> set[str]:
    """A core with hosts is told from a leaf by the separate sets of spines that it joins."""
    by_spines = group_by(switches, lambda switch: peers.get(switch, frozenset()))
    cables = Counter(
        {spines: sum(len(attached[one]) for one in alike) for spines, alike in by_spines.items()}
    )

    def joined(spines: frozenset[str]) -> int:
        """The cables of the switches that it would join, beyond its own."""
        met = [other for other in by_spines if other != spines and not other.isdisjoint(spines)]
        if not any(one.isdisjoint(other) for one, other in combinations(met, 2)):
            return 0
        return sum(cables[other] for other in met) - cables[spines]

    while True:
        scores = {spines: joined(spines) for spines in by_spines}
        best = max(scores.values(), default=0)
        if best <= 0:
            return {switch for alike in by_spines.values() for switch in alike}
        by_spines = {spines: alike for spines, alike in by_spines.items() if scores[spines] < best}


def _is_side_leaf(switch: str, tiers: Mapping[str, int], peers: Links) -> bool:
    """A switch with hosts that hangs on the cores, or on one leaf, joins nothing."""
    tier = tiers.get(switch, 0)
    below = sum(tiers.get(peer) == 0 for peer in peers.get(switch, ()))
    return tier > _CORE or (tier == _SPINE and below == 1)


def _distances(starts: Collection[str], peers: Links) -> dict[str, int]:
    found: dict[str, int] = {}
    front, hops = set(starts), 0
    while front:
        found.update(dict.fromkeys(front, hops))
        front = {peer for switch in front for peer in peers.get(switch, ())} - found.keys()
        hops += 1
    return found


def _without(peers: Links, switches: Collection[str]) -> Links:
    return {
        one: others.difference(switches) for one, others in peers.items() if one not in switches
    }
