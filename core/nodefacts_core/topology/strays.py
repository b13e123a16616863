"""What a dump holds beside the compute fabric's own cables: a second fabric, and stray links."""

from collections import Counter
from collections.abc import Collection, Mapping

from nodefacts_core.topology.graph import Links

# A leaf with more odd links than this is taken to be cabled so on purpose.
_MOST_STRAYS = 2


def stray_links(attached: Collection[str], peers: Links) -> list[tuple[str, str]]:
    """A leaf that has the same uplinks as several others, and a few more, has stray links."""
    cablings = Counter(peers.get(switch, frozenset()) for switch in attached)
    usual = [uplinks for uplinks, count in cablings.items() if count > 1]
    found = []
    for switch in sorted(attached):
        own = peers.get(switch, frozenset())
        if cablings[own] > 1:
            continue
        extra = own - max((uplinks for uplinks in usual if uplinks <= own), key=len, default=own)
        is_few = len(extra) <= _MOST_STRAYS and 2 * len(extra) < len(own)
        # A core with hosts has all the uplinks of some other leaves too.
        if is_few and not any(uplinks and uplinks <= extra for uplinks in cablings):
            found += [(switch, peer) for peer in sorted(extra)]
    return found


def without_links(peers: Links, links: Collection[tuple[str, str]]) -> Links:
    rest = dict(peers)
    for one, other in links:
        rest[one], rest[other] = rest[one] - {other}, rest.get(other, frozenset()) - {one}
    return rest


def on_the_main_fabric(hosts: Links, fabric_of: Mapping[str, str]) -> Links:
    """Drops a host's links to a separate fabric that has at most half as many of its cables."""
    kept = {}
    for switches in set(hosts.values()):
        cables = Counter(fabric_of[switch] for switch in switches)
        most = max(cables.values(), default=0)
        kept[switches] = frozenset(one for one in switches if 2 * cables[fabric_of[one]] > most)
    return {host: kept[switches] for host, switches in hosts.items()}
