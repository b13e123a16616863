"""Leaves that several leaf groups share, such as one for storage. They say nothing of nearness."""

from collections import Counter
from collections.abc import Mapping
from itertools import permutations

Links = Mapping[str, frozenset[str]]

# So many may outnumber a host's rails, since storage often has a redundant pair.
_REDUNDANT = 2


def shared_leaves(hosts: Links) -> frozenset[str]:
    """A leaf is shared if it has many of the hosts of two smaller leaves with little in common."""
    cablings = Counter(hosts.values())
    sizes: Counter[str] = Counter()
    common: dict[str, Counter[str]] = {}
    for leaves, count in cablings.items():
        sizes.update(dict.fromkeys(leaves, count))
        for one, other in permutations(leaves, 2):
            common.setdefault(one, Counter())[other] += count
    found = {leaf for leaf in common if _spans_groups(leaf, sizes, common)}
    # Where they would be most of a host's links, they are its rails, and the smaller are broken.
    for leaves in cablings:
        if len(leaves & found) > max(len(leaves - found), _REDUNDANT):
            return frozenset()
    return frozenset(found)


def _spans_groups(leaf: str, sizes: Counter[str], common: Mapping[str, Counter[str]]) -> bool:
    inside = [
        other
        for other, count in common[leaf].items()
        if sizes[other] < sizes[leaf] and _is_much_of(count, sizes[other])
    ]
    apart: list[str] = []
    for other in sorted(inside, key=lambda name: (-sizes[name], name)):
        if all(2 * common[other][known] <= sizes[other] for known in apart):
            apart.append(other)
    covered = sum(common[leaf][other] for other in apart)
    # A few hosts with a second cable do not make their own leaf a shared one.
    are_groups = sum(sizes[other] > 1 for other in apart) > 1 and 3 * covered > sizes[leaf]
    return len(apart) > 1 and (are_groups or covered == sizes[leaf])


def _is_much_of(count: int, size: int) -> bool:
    """Two storage leaves may each take half of a rack. One stray cable is never much."""
    return 2 * count > size or (count > 1 and 3 * count > size)


def without_leaves(hosts: Links, leaves: frozenset[str]) -> Links:
    """Takes these leaves from each host. A host that has no other keeps them."""
    if not leaves:
        return hosts
    return {host: (own - leaves) or own for host, own in hosts.items()}
