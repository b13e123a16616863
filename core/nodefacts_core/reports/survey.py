"""Gathering what `report` draws from the other commands' own results."""

from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from typing import NamedTuple

from nodefacts_core.base.errors import Problem, Topic
from nodefacts_core.base.text import integer
from nodefacts_core.fleet.cliques import tray_of
from nodefacts_core.fleet.headcount import GroupLine, matches_nothing, miscount, title_of
from nodefacts_core.fleet.inspection import InspectionView, why_unchecked
from nodefacts_core.fleet.inventory import Inventory
from nodefacts_core.fleet.member import Member, rack_label
from nodefacts_core.fleet.outliers import Comparison, Outlier, Spread, what_it_has
from nodefacts_core.health.differences import OddDevice, in_words
from nodefacts_core.health.expectation import Expectations
from nodefacts_core.health.faults import EXPECT
from nodefacts_core.health.trait_names import NEXT_STEP_FOR, Trait, next_step_for
from nodefacts_core.labelers.accelerators import PREFIX as ACCELERATOR
from nodefacts_core.node.model import CLIQUE
from nodefacts_core.planning.health import health_problems
from nodefacts_core.reports.check import CheckView
from nodefacts_core.reports.fleet_report import (
    DrawnNode,
    Finding,
    FleetReport,
    Mark,
    RailGroup,
    RailHost,
    gravest,
)
from nodefacts_core.reports.health import NodeHealth, Standing, standing_of
from nodefacts_core.reports.status import SAID_BY_THE_MASTER
from nodefacts_core.topology.rails import Rails, in_natural_order

_SPREAD = (Trait.DRIVER, Trait.VBIOS, Trait.NIC_FIRMWARE, Trait.BIOS, Trait.KERNEL)
# A fault of one of these checks already says that its node differs in that trait.
_TRAIT_OF_A_CHECK = {
    "gpu-lost": Trait.GPUS,
    "gpu-missing": Trait.GPUS,
    "nvlink-down": Trait.NVLINKS,
    "port-down": Trait.PORTS,
    "port-missing": Trait.PORTS,
    "port-rate": Trait.RATE,
}
_KINDS: dict[str, str] = {
    Trait.GPUS: "GPU count",
    Trait.NVLINKS: "NVLink count",
    Trait.PORTS: "port count",
    Trait.CLIQUE: "wrong clique",
    **{trait: f"too few {trait}" for trait in (Trait.NVME, Trait.SSD, Trait.HDD)},
}
# A label or a report may claim any number.
_MOST_GPUS = 64


class _Slots:
    """A node's GPUs by their addresses, with the places in which one is missing."""

    def __init__(self, marks: Iterable[tuple[str, Mark]]) -> None:
        self._marks = dict(marks)
        self._wanted = 0

    def wants(self, number: int, addresses: Collection[str] = ()) -> None:
        """The addresses count only if they can account for every GPU that is missing."""
        self._wanted = max(self._wanted, number)
        gone = [address for address in addresses if address not in self._marks]
        if len(self._marks) + len(gone) == number:
            self._marks |= dict.fromkeys(gone, Mark.MISSING)

    def mark(self, address: str, mark: Mark) -> None:
        if self._marks.get(address, Mark.MISSING) is not Mark.MISSING:
            self._marks[address] = gravest((self._marks[address], mark))

    def in_order(self, absent: Mark) -> list[Mark]:
        marks = [self._marks[address] for address in sorted(self._marks)]
        while len(marks) < min(self._wanted, _MOST_GPUS):
            marks.append(Mark.MISSING)
        return [absent if mark is Mark.MISSING else mark for mark in marks[:_MOST_GPUS]]


class _Seen(NamedTuple):
    rack: str
    standing: Standing
    slots: _Slots
    # How a GPU is drawn that the node should have and does not show.
    absent: Mark


class Survey:
    """Takes the nodes one by one, so that the master can do other work between them."""

    def __init__(self, expectations: Expectations, topology_keys: Sequence[str]) -> None:
        self._expectations, self._topology_keys = expectations, topology_keys
        self._comparison, self._inventory = Comparison(topology_keys), Inventory({})
        self._seen: dict[str, _Seen] = {}
        self.findings: list[Finding] = []
        # The nodes and traits that some finding has. The same difference is not listed twice.
        self._said: set[tuple[str, str]] = set()

    @property
    def nodes(self) -> list[DrawnNode]:
        return [
            DrawnNode(name, seen.rack, seen.standing, seen.slots.in_order(seen.absent))
            for name, seen in self._seen.items()
        ]

    @property
    def names(self) -> Set[str]:
        return self._seen.keys()

    def add(self, member: Member, health: NodeHealth, problems: Iterable[Problem]) -> None:
        self._comparison.add(member)
        rows = self._inventory.rows("gpus", member) if member.facts is not None else []
        slots = _Slots(
            (row["pci_address"] or row["index"], Mark(row["health"] or Mark.UNCHECKED))
            for row in rows
        )
        if member.health:
            slots.wants(len(member.health.baseline.gpus), member.health.baseline.gpus)
        if expected := self._expectations.of(member.labels):
            addresses = [address for kind in expected.gpus for address in kind.addresses]
            slots.wants(sum(kind.count for kind in expected.gpus), addresses)
        if member.facts is None:
            slots.wants(integer(member.labels.get(f"{ACCELERATOR}count", "")) or 0)
        absent = Mark.UNKNOWN if member.facts is None else Mark.MISSING
        self._seen[member.name] = _Seen(self._rack_of(member), standing_of(health), slots, absent)
        self._add_health(member, health)
        self._add_problems(member, problems)

    def _rack_of(self, member: Member) -> str:
        labels = member.labels
        if rack := rack_label(labels):
            return f"Rack {rack}"
        tray = tray_of(member.name, labels, member.facts, ()) if member.facts else None
        if domain := tray.domain if tray else labels.get(CLIQUE, "").rpartition(".")[0]:
            return f"NVLink domain {domain}"
        return next((f"Switch {labels[key]}" for key in self._topology_keys if key in labels), "")

    def _add_health(self, member: Member, health: NodeHealth) -> None:
        name = member.name
        for fault in member.health.faults if member.health else ():
            kind, text = fault.check, str(fault)
            if fault.source == EXPECT:
                self._said.add((name, fault.subject))
                kind, text = _kind(fault.subject), text.removeprefix(f"{fault.subject}: ")
            elif fault.check in _TRAIT_OF_A_CHECK:
                self._said.add((name, _TRAIT_OF_A_CHECK[fault.check]))
            self.findings.append(Finding(name, Mark(fault.level), kind, text, fault.next_step))
        if standing_of(health) is Standing.UNKNOWN or member.facts is None:
            text = "; ".join(health["notes"]) or "the Node's labels say so"
            step = "see `nodefacts status NODE`"
            self.findings.append(Finding(name, Mark.UNKNOWN, "health unknown", text, step))

    def _add_problems(self, member: Member, problems: Iterable[Problem]) -> None:
        of_health = set(health_problems(member.health)) if member.health else set()
        for problem in problems:
            if problem.subject == Topic.TOPOLOGY:
                kind, text = "cabling", problem.message
                step = (
                    "correct the cabling; for InfiniBand, give the master a new ibnetdiscover dump"
                )
            elif problem.subject == Topic.BRAKE:
                kind, (text, _, step) = "held by the brake", problem.message.rpartition("; ")
            elif problem not in of_health:
                kind, text, step = "other problem", str(problem), "see `nodefacts status NODE`"
            else:
                continue
            self.findings.append(Finding(member.name, Mark.WARN, kind, text, step))

    def add_inspection(self, view: InspectionView) -> None:
        for one in view["outliers"]:
            trait, level = one["trait"], one["level"]
            text = f"expected {one['expected']}, and found "
            text += in_words(trait, one["value"], one["devices"])
            found = Finding(
                one["node"], Mark(level), _kind(trait), text, next_step_for(trait, level)
            )
            self._add_difference(trait, found, one["devices"])
        self._said.update((one["node"], one["trait"]) for one in view["outliers"])
        for name, traits in view["unchecked"].items():
            text, _, step = why_unchecked(traits).partition("; ")
            self.findings.append(Finding(name, Mark.UNKNOWN, "not checked", text, step))

    def add_groups(self, groups: Iterable[GroupLine], may_be_empty: bool) -> None:
        for group in groups:
            text, _, step = miscount(group).partition("; ")
            if matches_nothing(group) and not may_be_empty:
                text, step = f"no node matches {title_of(group)}", "correct the selector"
            if text:
                self.findings.append(Finding("", Mark.FAIL, "number of nodes", text, step))

    def add_outliers(self) -> None:
        for one in self._comparison.view()["outliers"]:
            self._add_difference(one["trait"], _of_an_outlier(one), one["devices"])
            if one["trait"] == Trait.GPUS:
                addresses = [device.address for device in one["devices"]]
                self._seen[one["node"]].slots.wants(int(one["usual"]), addresses)

    def _add_difference(self, trait: str, finding: Finding, devices: Sequence[OddDevice]) -> None:
        for device in devices:
            self._seen[finding.node].slots.mark(device.address, finding.mark)
        if (finding.node, trait) not in self._said:
            self.findings.append(finding)

    def spreads(self) -> list[Spread]:
        return self._comparison.spreads(_SPREAD)


def _kind(trait: str) -> str:
    return _KINDS.get(trait, f"{trait} differs")


def _of_an_outlier(outlier: Outlier) -> Finding:
    text = f"its peers have {outlier['usual']}, and it has {what_it_has(outlier)}"
    trait = outlier["trait"]
    return Finding(outlier["node"], Mark.WARN, _kind(trait), text, NEXT_STEP_FOR[trait])


def rail_groups(
    all_rails: Iterable[Rails], chosen: Collection[str], nodes: Collection[str]
) -> Iterator[RailGroup]:
    """A host that is cabled beside the chosen nodes and is no Node may have failed to join."""
    for rails in all_rails:
        if not any(host in chosen for host in rails.hosts):
            continue
        hosts = [
            RailHost(
                host,
                host in nodes,
                {one.adapter: ", ".join(sorted(one.is_on)) for one in rails.odd.get(host, ())},
            )
            for host in rails.hosts
            if host in chosen or host not in nodes
        ]
        adapters = sorted(rails.leaves, key=in_natural_order)
        leaves = {adapter: ", ".join(sorted(rails.leaves[adapter])) for adapter in adapters}
        yield {"name": rails.group.name, "rails": leaves, "hosts": hosts}


def add_check(report: FleetReport, view: CheckView, is_whole_fleet: bool) -> None:
    chosen = {node.name for node in report["nodes"]}
    for one in view["findings"]:
        if one.code not in SAID_BY_THE_MASTER and (is_whole_fleet or one.node in chosen):
            mark = Mark.FAIL if one.severity == "error" else Mark.WARN
            node = one.node if one.node in chosen else ""
            report["findings"].append(Finding(node, mark, one.code, one.message, one.remedy))
