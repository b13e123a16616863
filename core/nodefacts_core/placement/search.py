"""Choosing a domain for a gang, and the nodes within it."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

from nodefacts_core.placement.slots import Site

# The path and the slots of each domain in the layer that bounds the search, the roomiest first.
SlotsByDomain = tuple[tuple[tuple[str, ...], int], ...]


@dataclass(eq=False, slots=True)
class Domain:
    # The full path, so equal names under different parents are different domains.
    path: tuple[str, ...]
    parent: "Domain | None" = None
    children: dict[str, "Domain"] = field(default_factory=dict)
    slots: int = 0
    # Those of them on nodes that are `ok`.
    ok_slots: int = 0
    # The gang's pods that are here already.
    members: int = 0

    def tightness(self) -> tuple[int, ...]:
        return (self.slots, *(self.parent.tightness() if self.parent else ()))


@dataclass(frozen=True, slots=True)
class Placement:
    domain: tuple[str, ...]
    # One for each pod, with neighbours next to each other.
    nodes: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class NoFit:
    domains: SlotsByDomain
    # The most pods that would fit.
    most: int


def place(
    sites: Iterable[Site], count: int, must: Collection[int], members: Sequence[str] = ()
) -> Placement | NoFit:
    """`must` holds the depths of the MustGather layers, and `members` the nodes of placed pods."""
    sites = list(sites)
    levels = _levels(sites, Counter(members))
    bound = max(must, default=0)
    if bound >= len(levels):
        return NoFit((), 0)
    shown = _with_most_members(levels[bound])
    present = shown[0].members
    allowed = [domain for domain in shown if all(domain.path[depth - 1] for depth in must)]
    candidates = [allowed]
    while below := [child for domain in candidates[-1] for child in domain.children.values()]:
        candidates.append(below)
    for level in reversed(candidates):
        fitting = [d for d in level if d.slots >= count and d.members == present and _is_named(d)]
        if fitting:
            best = min(fitting, key=lambda d: (-min(d.ok_slots, count), d.tightness(), d.path))
            if 0 < best.ok_slots < best.slots:
                return Placement(best.path, tuple(_fill_ok_first(best, count, sites, members)))
            return Placement(best.path, tuple(_fill(best, count)))
    return NoFit(_roomiest_first(shown), max((domain.slots for domain in allowed), default=0))


def free_by_domain(
    sites: Iterable[Site], must: Collection[int], members: Sequence[str]
) -> SlotsByDomain:
    levels, bound = _levels(sites, Counter(members)), max(must, default=0)
    return _roomiest_first(_with_most_members(levels[bound])) if bound < len(levels) else ()


def _with_most_members(domains: Sequence[Domain]) -> list[Domain]:
    """Members stay where they are, so the rest must join most of them."""
    most = max(domain.members for domain in domains)
    return [domain for domain in domains if domain.members == most]


def _roomiest_first(domains: Iterable[Domain]) -> SlotsByDomain:
    ranked = sorted(domains, key=lambda domain: (-domain.slots, domain.path))
    return tuple((domain.path, domain.slots) for domain in ranked)


def _is_named(domain: Domain) -> bool:
    """Nodes that lack a label are not thereby near each other."""
    return domain.path[-1:] != ("",)


def _levels(sites: Iterable[Site], members: Counter[str]) -> list[list[Domain]]:
    root = Domain(())
    levels = [[root]]
    for site in sites:
        domain, here = root, members.get(site.name, 0)
        ok_slots = site.slots if site.is_ok else 0
        domain.slots += site.slots
        domain.ok_slots += ok_slots
        domain.members += here
        for depth, step in enumerate((*site.path, site.name), 1):
            if step not in domain.children:
                domain.children[step] = Domain((*domain.path, step), domain)
                levels += [[] for _ in range(depth + 1 - len(levels))]
                levels[depth].append(domain.children[step])
            domain = domain.children[step]
            domain.slots += site.slots
            domain.ok_slots += ok_slots
            domain.members += here
    return levels


def _fill_ok_first(
    domain: Domain, count: int, sites: Sequence[Site], members: Sequence[str]
) -> list[str]:
    paths = {site.name: (*site.path, site.name) for site in sites}
    inside = [site for site in sites if paths[site.name][: len(domain.path)] == domain.path]
    nodes: list[str] = []
    for is_ok in (True, False):
        only = (site if site.is_ok == is_ok else replace(site, slots=0) for site in inside)
        (root,), *_ = _levels(only, Counter((*members, *nodes)))
        nodes += _fill(root, min(root.slots, count - len(nodes)))
    return sorted(nodes, key=paths.__getitem__)


def _fill(domain: Domain, count: int) -> list[str]:
    if not domain.children:
        return [domain.path[-1]] * count
    rest = sorted(
        (child for child in domain.children.values() if child.slots),
        key=lambda child: (-child.members, not _is_named(child), -child.slots, child.path),
    )
    nodes: list[str] = []
    for index, child in enumerate(rest):
        left = count - len(nodes)
        if child.slots >= left:
            # The last share goes where it leaves the least unused, keeping large gaps whole.
            holding = (other for other in rest[index:] if other.slots >= left)
            child = min(holding, key=lambda c: (-c.members, not _is_named(c), c.slots, c.path))
            return nodes + _fill(child, left)
        nodes += _fill(child, child.slots)
    return nodes
