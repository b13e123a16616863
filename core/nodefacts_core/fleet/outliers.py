"""The nodes that differ from the others of their class."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict

from nodefacts_core.base.tallies import lists_by_key
from nodefacts_core.base.text import integer
from nodefacts_core.facts.memo import Memo
from nodefacts_core.fleet.member import Member
from nodefacts_core.fleet.traits import MEMORY, NodeClass, class_of, port_traits, traits_of
from nodefacts_core.kube.syntax import INSTANCE_TYPE

# Among fewer, the odd one cannot be told from the usual.
FEWEST_PEERS = 5
# More nodes than this with one value are a group of their own, however large the fleet.
_MOST_OUTLIERS = 25
# Like machines keep back slightly different amounts of memory.
_MEMORY_TOLERANCE = 0.01


class Outlier(TypedDict):
    node: str
    make: str
    trait: str
    value: str
    # How many nodes of the class have this value, and how many the usual one.
    nodesWithValue: int
    usual: str
    nodesWithUsual: int


class Share(TypedDict):
    value: str
    nodes: int
    names: list[str]


class Split(TypedDict):
    make: str
    trait: str
    values: list[Share]


class ClassLine(TypedDict):
    make: str
    nodes: int
    judged: bool


class OutliersView(TypedDict):
    makes: list[ClassLine]
    outliers: list[Outlier]
    splits: list[Split]
    unreported: list[str]


@dataclass(frozen=True, slots=True)
class _Peer:
    name: str
    traits: Mapping[str, str]
    had_gpus: bool


class Comparison:
    """Takes the nodes one by one, so that the master can do other work between them."""

    def __init__(self) -> None:
        self._peers: dict[NodeClass, list[_Peer]] = {}
        self._unreported: list[str] = []
        self._shared: Memo[tuple[NodeClass, dict[str, str]]] = Memo(2000)

    def add(self, member: Member) -> None:
        if (facts := member.facts) is None:
            self._unreported.append(member.name)
            return
        node_class, traits = self._shared.result(
            facts, lambda read: (class_of(read), traits_of(read))
        )
        node_class = node_class._replace(instance_type=member.labels.get(INSTANCE_TYPE, ""))
        had_gpus = bool(member.health and member.health.baseline.gpus)
        peer = _Peer(member.name, traits | port_traits(facts), had_gpus)
        self._peers.setdefault(node_class, []).append(peer)

    def view(self) -> OutliersView:
        view: OutliersView = {
            "makes": [],
            "outliers": [],
            "splits": [],
            "unreported": self._unreported,
        }
        for node_class, peers in sorted(_regrouped(self._peers).items()):
            is_judged = len(peers) >= FEWEST_PEERS
            view["makes"].append(
                {"make": str(node_class), "nodes": len(peers), "judged": is_judged}
            )
            for trait in dict.fromkeys(name for peer in peers for name in peer.traits):
                _compare(view, str(node_class), trait, _nodes_by_value(trait, peers))
        view["outliers"].sort(key=lambda one: (one["node"], one["trait"]))
        return view


def _regrouped(groups: Mapping[NodeClass, list[_Peer]]) -> dict[NodeClass, list[_Peer]]:
    """A node that has lost its every GPU belongs with the nodes like it that have theirs."""
    found: dict[NodeClass, list[_Peer]] = {}
    for node_class, peers in groups.items():
        like = [
            other
            for other in groups
            if other.accelerator and other._replace(accelerator="") == node_class
        ]
        home = max(like, key=lambda other: len(groups[other]), default=node_class)
        # A lone one is taken for such a node too. Several may be a pool that never had any.
        is_stray = (
            len(peers) == 1 and len(groups[home]) >= FEWEST_PEERS and bool(node_class.machine)
        )
        for peer in peers:
            found.setdefault(home if peer.had_gpus or is_stray else node_class, []).append(peer)
    return found


def _nodes_by_value(trait: str, peers: Sequence[_Peer]) -> dict[str, list[str]]:
    """The commonest value comes first."""
    groups = lists_by_key((peer.traits[trait], peer.name) for peer in peers if trait in peer.traits)
    if trait == MEMORY:
        groups = dict(_merged_sizes(_commonest_first(groups)))
    return _commonest_first(groups)


def _commonest_first(groups: Mapping[str, list[str]]) -> dict[str, list[str]]:
    return {value: groups[value] for value in sorted(groups, key=lambda v: (-len(groups[v]), v))}


def _merged_sizes(groups: Mapping[str, list[str]]) -> Iterator[tuple[str, list[str]]]:
    merged: dict[int, list[str]] = {}
    for value, names in groups.items():
        size = integer(value) or 0
        near = (known for known in merged if abs(known - size) <= max(known * _MEMORY_TOLERANCE, 1))
        merged.setdefault(next(near, size), []).extend(names)
    return ((f"{size} GiB", names) for size, names in merged.items())


def _compare(
    view: OutliersView, node_class: str, trait: str, groups: Mapping[str, list[str]]
) -> None:
    total = sum(map(len, groups.values()))
    if total < FEWEST_PEERS or len(groups) == 1:
        return
    # A fifth of a small group, and a tenth of a large one.
    rare = min(total // 5, max(5, total // 10), _MOST_OUTLIERS)
    odd = [value for value, names in groups.items() if len(names) <= rare]
    # Where many nodes each go their own way, there is nothing usual to differ from.
    if sum(len(groups[value]) for value in odd) > total / 3:
        odd = []
    usual, *_ = groups
    for value in odd:
        for name in groups[value]:
            view["outliers"].append(
                {
                    "node": name,
                    "make": node_class,
                    "trait": trait,
                    "value": value,
                    "nodesWithValue": len(groups[value]),
                    "usual": usual,
                    "nodesWithUsual": len(groups[usual]),
                }
            )
    shares: list[Share] = [
        {"value": value, "nodes": len(names), "names": names}
        for value, names in groups.items()
        if value not in odd
    ]
    if len(shares) > 1:
        view["splits"].append({"make": node_class, "trait": trait, "values": shares})
