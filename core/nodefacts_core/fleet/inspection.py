"""Holding the fleet against expectations, as its hardware is now. Nothing is waited for."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypedDict

from nodefacts_core.facts.model import Facts
from nodefacts_core.fleet.cliques import Tray, strays_among, tray_of
from nodefacts_core.fleet.headcount import GroupLine, headcount, matches_nothing, miscount
from nodefacts_core.fleet.member import Member
from nodefacts_core.health.comparing import compare
from nodefacts_core.health.differences import NO_CLIQUE, Difference, OddDevice
from nodefacts_core.health.equipment import equipment_of
from nodefacts_core.health.expectation import Expectations
from nodefacts_core.health.faults import EXPECT
from nodefacts_core.health.reading import Reading
from nodefacts_core.health.trait_names import Trait, repair_for
from nodefacts_core.planning.health import judged_facts
from nodefacts_core.planning.policy import Policy


class Unmet(TypedDict):
    node: str
    # That of the entry which applies to the node.
    selector: str
    trait: str
    level: str
    value: str
    expected: str
    devices: list[OddDevice]
    nextStep: str


class InspectionView(TypedDict):
    groups: list[GroupLine]
    outliers: list[Unmet]
    # These three are by node: what cannot be read, its cabling faults, and its other faults.
    unchecked: dict[str, list[str]]
    cabling: dict[str, Sequence[str]]
    faults: dict[str, list[str]]
    # The nodes whose agent has not reported, or not for `health.silence`.
    unreported: list[str]
    # How many nodes some entry matches, and how many none does.
    nodes: int
    uncovered: int


def has_findings(view: InspectionView) -> bool:
    """What could not be checked counts too, since nobody has seen that it is right."""
    is_miscounted = any(miscount(group) or matches_nothing(group) for group in view["groups"])
    return is_miscounted or not view["nodes"] or bool(nodes_with_findings(view))


def nodes_with_findings(view: InspectionView) -> set[str]:
    differing = (one["node"] for one in view["outliers"])
    return {*differing, *view["unchecked"], *view["cabling"], *view["faults"], *view["unreported"]}


def why_unchecked(traits: Sequence[str]) -> str:
    hint = "see `nodefacts status NODE`"
    if Trait.PORTS in traits:
        hint = "see whether the RDMA driver is loaded"
    return f"{', '.join(traits)} cannot be read; {hint}"


class Inspection:
    """Takes the nodes one by one, so that the master can do other work between them."""

    def __init__(
        self, expectations: Expectations, policy: Policy, cabling: Callable[[str], Sequence[str]]
    ) -> None:
        self.expectations, self._policy, self._cabling = expectations, policy, cabling
        self._added: set[str] = set()
        # These are by the entry's number.
        self._trays: dict[int, list[Tray]] = {}
        self._view: InspectionView = {
            "groups": [],
            "outliers": [],
            "unchecked": {},
            "cabling": {},
            "faults": {},
            "unreported": [],
            "nodes": 0,
            "uncovered": 0,
        }

    def add(self, member: Member) -> None:
        view, name = self._view, member.name
        if not (numbers := self.expectations.matching(member.labels)):
            view["uncovered"] += 1
            return
        view["nodes"] += 1
        self._added.add(name)
        faults = member.health.faults if member.health else ()
        if checks := [one.check for one in faults if one.source != EXPECT]:
            view["faults"][name] = list(dict.fromkeys(checks))
        if cabling := self._cabling(name):
            view["cabling"][name] = cabling
        if member.facts is None or member.is_silent:
            view["unreported"].append(name)
        else:
            facts = judged_facts(member.facts, self._policy, member.annotations)
            self._compare(member, facts, max(numbers))

    def _compare(self, member: Member, facts: Facts, number: int) -> None:
        expected, name = self.expectations.entries[number], member.name
        reading = self._policy.readings.result(facts, Reading, False)
        found = compare(equipment_of(facts, reading), expected)
        self._view["outliers"] += (
            _unmet(name, expected.selector_text, d) for d in found.differences
        )
        if found.unknown:
            self._view["unchecked"][name] = [one.value for one in Trait if one in found.unknown]
        if tray := tray_of(name, member.labels, facts, self._policy.config.topology_keys):
            self._trays.setdefault(number, []).append(tray)

    def view(self, labels: Mapping[str, Mapping[str, str]], is_whole_fleet: bool) -> InspectionView:
        """`labels` are those of every node, since a group is counted whole, whatever was added."""
        view = self._view
        for number, trays in self._trays.items():
            entry = self.expectations.entries[number]
            for stray in strays_among(trays, entry.one_clique):
                difference = Difference(Trait.CLIQUE, stray.clique, stray.usual, stray.devices)
                # A node with no clique has already been held against `oneClique`.
                if not (entry.one_clique and stray.clique == NO_CLIQUE):
                    view["outliers"].append(_unmet(stray.node, entry.selector_text, difference))
        view["outliers"].sort(key=lambda one: one["node"])
        view["groups"] = headcount(
            self.expectations, labels, None if is_whole_fleet else self._added
        )
        return view


def _unmet(node: str, selector: str, difference: Difference) -> Unmet:
    return {
        "node": node,
        "selector": selector,
        "trait": difference.trait.value,
        "level": difference.level.value,
        "value": difference.value,
        "expected": difference.expected,
        "devices": list(difference.devices),
        "nextStep": repair_for(difference.trait, difference.level),
    }
