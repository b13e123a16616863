"""The nodes that differ from the others of their class."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NotRequired, TypedDict

from nodefacts_core.base.tallies import lists_by_key
from nodefacts_core.base.text import integer
from nodefacts_core.facts.memo import Memo
from nodefacts_core.fleet.cliques import Tray, partitions_among, strays_among, tray_of
from nodefacts_core.fleet.member import Member
from nodefacts_core.fleet.traits import (
    WORKING,
    NodeClass,
    TraitValue,
    class_of,
    own_traits,
    traits_of,
    usual_model,
)
from nodefacts_core.health.differences import COUNTS, MISSING, OddDevice, in_words, is_near
from nodefacts_core.health.trait_names import Trait
from nodefacts_core.kube.syntax import INSTANCE_TYPE

# Among fewer, the odd one cannot be told from the usual.
FEWEST_PEERS = 5
# More nodes than this with one value are a group of their own, however large the fleet.
_MOST_OUTLIERS = 25
# A GPU of another model differs in these too, which would only bury the cause.
_FOLLOW_FROM_THE_MODEL = (
    *(Trait.GPU_PCI_ID, Trait.GPU_MEMORY, Trait.ECC),
    *(Trait.NVLINKS, Trait.VBIOS, Trait.GPU_WIDTH),
)


class Outlier(TypedDict):
    node: str
    make: str
    trait: str
    value: str
    # How many nodes of the class have this value, and how many the usual one.
    nodesWithValue: int
    usual: str
    nodesWithUsual: int
    # The GPUs, adapters or ports that differ. An older master leaves this out.
    devices: NotRequired[list[OddDevice]]


def what_it_has(outlier: Outlier) -> str:
    return in_words(outlier["trait"], outlier["value"], outlier.get("devices", ()))


class Share(TypedDict):
    value: str
    nodes: int
    names: list[str]


class Split(TypedDict):
    make: str
    trait: str
    values: list[Share]


class Spread(TypedDict):
    make: str
    nodes: int
    # The versions of each trait, with the commonest first.
    traits: dict[str, list[Share]]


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
    traits: Mapping[Trait, TraitValue]
    had_gpus: bool
    tray: Tray | None


class Comparison:
    """Takes the nodes one by one, so that the master can do other work between them."""

    def __init__(self, topology_keys: Sequence[str] = ()) -> None:
        self._topology_keys = topology_keys
        self._peers: dict[NodeClass, list[_Peer]] = {}
        self._unreported: list[str] = []
        self._shared: Memo[tuple[str, dict[Trait, TraitValue]]] = Memo(2000)

    def add(self, member: Member) -> None:
        if (facts := member.facts) is None:
            self._unreported.append(member.name)
            return
        model, traits = self._shared.result(facts, lambda f: (usual_model(f), traits_of(f)))
        node_class = class_of(facts, model, member.labels.get(INSTANCE_TYPE, ""))
        had_gpus = bool(member.health and member.health.baseline.gpus)
        tray = tray_of(member.name, member.labels, facts, self._topology_keys)
        peer = _Peer(member.name, traits | own_traits(facts), had_gpus, tray)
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
                _compare(view, str(node_class), trait, _peers_by_value(trait, peers))
            _compare_cliques(view, str(node_class), [peer.tray for peer in peers if peer.tray])
        view["outliers"] = _without_effects(view["outliers"])
        view["outliers"].sort(key=lambda one: (one["node"], one["trait"]))
        return view

    def spreads(self, traits: Sequence[Trait]) -> list[Spread]:
        """A node counts under each version that one of its devices has."""
        found: list[Spread] = []
        for node_class, peers in sorted(_regrouped(self._peers).items()):
            shares = {}
            for trait in traits:
                groups = lists_by_key(
                    (version, peer) for peer in peers for version in _versions(peer, trait)
                )
                if groups:
                    shares[trait.value] = _shares(_commonest_first(groups))
            found.append({"make": str(node_class), "nodes": len(peers), "traits": shares})
        return found


def _versions(peer: _Peer, trait: Trait) -> set[str]:
    if (own := peer.traits.get(trait)) is None:
        return set()
    return {one.value for one in own.devices.values()} or {own.value}


def _shares(groups: Mapping[str, list[_Peer]]) -> list[Share]:
    return [
        {"value": value, "nodes": len(peers), "names": [peer.name for peer in peers]}
        for value, peers in groups.items()
    ]


def _most_outliers(peers: int) -> int:
    """It is a fifth of a small class, and a tenth of a large one."""
    return min(peers // 5, max(5, peers // 10), _MOST_OUTLIERS)


def _regrouped(groups: Mapping[NodeClass, list[_Peer]]) -> dict[NodeClass, list[_Peer]]:
    """A node with no GPU left, or with another model, belongs with the machines like it."""
    found: dict[NodeClass, list[_Peer]] = {}
    for node_class, peers in groups.items():
        like = [
            other
            for other in groups
            if other.accelerator
            and other._replace(accelerator=node_class.accelerator) == node_class
        ]
        home = max(like, key=lambda other: len(groups[other]), default=node_class)
        if node_class.accelerator:
            # Enough to be compared among themselves are a pool that was bought so.
            most = min(_most_outliers(len(peers) + len(groups[home])), FEWEST_PEERS - 1)
        else:
            # Several with no GPU may be a pool that never had any.
            most = 1 if len(groups[home]) >= FEWEST_PEERS else 0
        is_stray = len(peers) <= most and bool(node_class.machine)
        for peer in peers:
            has_lost_all = peer.had_gpus and not node_class.accelerator
            found.setdefault(home if has_lost_all or is_stray else node_class, []).append(peer)
    return found


def _peers_by_value(trait: Trait, peers: Sequence[_Peer]) -> dict[str, list[_Peer]]:
    """The commonest value comes first."""
    groups = lists_by_key((p.traits[trait].value, p) for p in peers if trait in p.traits)
    if trait in (Trait.MEMORY, Trait.GPU_MEMORY):
        groups = _merged_sizes(_commonest_first(groups))
    return _commonest_first(groups)


def _commonest_first(groups: Mapping[str, list[_Peer]]) -> dict[str, list[_Peer]]:
    return {value: groups[value] for value in sorted(groups, key=lambda v: (-len(groups[v]), v))}


def _merged_sizes(groups: Mapping[str, list[_Peer]]) -> dict[str, list[_Peer]]:
    """A value that lists several sizes is of a node whose GPUs differ, and stays as it is."""
    merged: dict[str, list[_Peer]] = {}
    sizes: dict[int, str] = {}
    for value, peers in groups.items():
        name = value
        if (size := integer(value.rpartition(" ")[0])) is not None:
            near = next((known for known in sizes if is_near(size, known)), size)
            name = sizes.setdefault(near, value)
        merged.setdefault(name, []).extend(peers)
    return merged


def _compare(
    view: OutliersView, node_class: str, trait: Trait, groups: Mapping[str, list[_Peer]]
) -> None:
    total = sum(map(len, groups.values()))
    if total < FEWEST_PEERS or len(groups) == 1:
        return
    odd = [value for value, peers in groups.items() if len(peers) <= _most_outliers(total)]
    # Where many nodes each go their own way, there is nothing usual to differ from.
    if sum(len(groups[value]) for value in odd) > total / 3:
        odd = []
    usual, *_ = groups
    if trait is Trait.NVME:
        # A pod's volume may look like one more disk.
        groups = {value: peers for value, peers in groups.items() if int(value) <= int(usual)}
        odd = [value for value in odd if value in groups]
    like_most, *_ = groups[usual]
    for value in odd:
        for peer in groups[value]:
            view["outliers"].append(
                {
                    "node": peer.name,
                    "make": node_class,
                    "trait": trait.value,
                    "value": value,
                    "nodesWithValue": len(groups[value]),
                    "usual": usual,
                    "nodesWithUsual": len(groups[usual]),
                    "devices": _odd_devices(trait, peer.traits[trait], like_most.traits[trait]),
                }
            )
    shares = _shares({value: peers for value, peers in groups.items() if value not in odd})
    if len(shares) > 1 and trait is not Trait.GPU_PCI_ID:
        view["splits"].append({"make": node_class, "trait": trait.value, "values": shares})


def _odd_devices(trait: Trait, own: TraitValue, usual: TraitValue) -> list[OddDevice]:
    if trait in COUNTS:
        return _not_working(own.devices, usual.devices)
    values = {one.value for one in usual.devices.values()}
    if unheard_of := [one for one in own.devices.values() if one.value not in values]:
        return unheard_of
    shared = ((one, usual.devices.get(place)) for place, one in own.devices.items())
    return [one for one, theirs in shared if theirs and one.value != theirs.value]


def _not_working(own: Mapping[str, OddDevice], usual: Mapping[str, OddDevice]) -> list[OddDevice]:
    # Where the devices are at other addresses, the usual ones do not show which is missing.
    if not own.keys() <= usual.keys():
        return [one for one in own.values() if one.value != WORKING]
    return [
        own.get(place) or OddDevice(one.name, one.address, MISSING)
        for place, one in usual.items()
        if one.value == WORKING and (place not in own or own[place].value != WORKING)
    ]


def _compare_cliques(view: OutliersView, node_class: str, trays: Sequence[Tray]) -> None:
    sizes, strays = Counter(tray.clique for tray in trays), strays_among(trays)
    for partitions in partitions_among(trays, {stray.node for stray in strays}):
        shares: list[Share] = [
            {"value": clique, "nodes": len(names), "names": names}
            for clique, names in sorted(partitions.items(), key=lambda one: -len(one[1]))
        ]
        view["splits"].append({"make": node_class, "trait": Trait.CLIQUE.value, "values": shares})
    view["outliers"] += (
        {
            "node": stray.node,
            "make": node_class,
            "trait": Trait.CLIQUE.value,
            "value": stray.clique,
            "nodesWithValue": sizes[stray.clique] or 1,
            "usual": stray.usual,
            "nodesWithUsual": sum(sizes[one] for one in stray.usual.split(" or ")),
            "devices": list(stray.devices),
        }
        for stray in strays
    )


def _without_effects(outliers: Sequence[Outlier]) -> list[Outlier]:
    """Leaves out what follows from a GPU's being of another model."""
    causes: dict[str, Outlier] = {}
    for trait in (Trait.GPU_PCI_ID, Trait.GPU_MODEL):
        causes |= {one["node"]: one for one in outliers if one["trait"] == trait}

    def addresses(outlier: Outlier) -> set[str]:
        return {one.address for one in outlier["devices"]}

    def is_an_effect(outlier: Outlier) -> bool:
        cause = causes.get(outlier["node"], outlier)
        follows = cause is not outlier and outlier["trait"] in _FOLLOW_FROM_THE_MODEL
        return follows and addresses(outlier) <= addresses(cause)

    return [one for one in outliers if not is_an_effect(one)]
