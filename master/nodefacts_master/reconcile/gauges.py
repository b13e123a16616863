"""The metrics that count nodes by what their state holds."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from nodefacts_core.base.text import printable
from nodefacts_core.facts.model import SectionState
from nodefacts_core.health.checks import CHECKS, Level
from nodefacts_core.health.verdicts import Health, Status
from nodefacts_core.node.quarantine import QUARANTINE
from nodefacts_core.reconcile.state import NodeState
from nodefacts_master.metrics import Metrics
from nodefacts_master.reconcile.fleet import Fleet
from nodefacts_runtime.serving.metrics import Readings
from nodefacts_runtime.waiting import in_turns

# A metric names no more nodes than this, so that an outage does not flood Prometheus.
MOST_NODE_SERIES = 100
# It has room for every GPU of a few racks, since one dead link can show on them all.
MOST_FAULT_SERIES = 500


@dataclass
class _Census:
    """What one scrape has found."""

    silent: list[str] = field(default_factory=list)
    faults: list[tuple[str, ...]] = field(default_factory=list)
    unheard: int = 0
    quarantined: int = 0
    with_problems: int = 0
    with_unknown_facts: int = 0
    losses_waiting: int = 0
    by_check: Readings = field(default_factory=dict)
    by_status: Readings = field(default_factory=dict)


class FleetGauges:
    def __init__(self, metrics: Metrics, fleet: Fleet, is_leading: Callable[[], bool]) -> None:
        self._fleet, self._is_leading, self._census = fleet, is_leading, _Census()
        self._add_counts(metrics)
        self._add_series(metrics)

    async def take_census(self) -> None:
        """It comes before each scrape, and pauses often, so that no fault waits for Prometheus."""
        fleet, census, healths = self._fleet, _Census(), {}
        async for name, node in in_turns(fleet.nodes.items()):
            state = fleet.state(name)
            if self._is_leading():
                healths[name] = fleet.health(node)
            if state.is_silent:
                census.silent.append(name)
            if state.report is None and fleet.is_in_scope(node):
                census.unheard += 1
            if QUARANTINE in node.annotations:
                census.quarantined += 1
            if state.problems:
                census.with_problems += 1
            if _has_failing_read(state):
                census.with_unknown_facts += 1
            census.losses_waiting += len(state.gate.waiting)
        census.silent.sort()
        census.faults = _fault_series(healths)
        census.by_check, census.by_status = (
            _by_check(healths.values()),
            _by_status(healths.values()),
        )
        self._census = census

    def _add_counts(self, metrics: Metrics) -> None:
        gauge, fleet = metrics.reading, self._fleet
        gauge("nodes", "Nodes in the cluster.", lambda: len(fleet.nodes))
        gauge(
            "nodes_unheard",
            "Nodes that should have an agent, and have no report.",
            lambda: self._census.unheard,
        )
        gauge(
            "nodes_quarantined",
            "Nodes that a person holds out of service.",
            lambda: self._census.quarantined,
        )
        gauge("nodes_with_problems", "Nodes with a problem.", lambda: self._census.with_problems)
        gauge(
            "nodes_with_unknown_facts",
            "Nodes on which a read fails.",
            lambda: self._census.with_unknown_facts,
        )
        gauge(
            "changes_held",
            "Changes that the brake holds, over all nodes.",
            lambda: sum(map(len, fleet.brake.holding.values())),
        )
        gauge(
            "losses_waiting",
            "Removals that wait at the gate, over all nodes.",
            lambda: self._census.losses_waiting,
        )

    def _add_series(self, metrics: Metrics) -> None:
        metrics.readings(
            "node_silent",
            "1 for each node that nobody has looked at for health.silence.",
            ("node",),
            lambda: {(name,): 1 for name in self._census.silent[:MOST_NODE_SERIES]},
        )
        metrics.readings(
            "series_left_out",
            "Series that a metric lacks, since it has too many.",
            ("metric",),
            lambda: {
                ("node_silent",): max(len(self._census.silent) - MOST_NODE_SERIES, 0),
                ("fault",): max(len(self._census.faults) - MOST_FAULT_SERIES, 0),
            },
        )
        metrics.readings(
            "fault",
            "1 for each open hardware fault.",
            ("node", "device", "check", "level", "remedy"),
            lambda: dict.fromkeys(self._census.faults[:MOST_FAULT_SERIES], 1),
        )
        metrics.readings(
            "nodes_with_fault",
            "Nodes with a hardware fault.",
            ("check", "level"),
            lambda: self._census.by_check,
        )
        metrics.readings(
            "nodes_by_health",
            "Nodes by their verdict.",
            ("hardware", "status"),
            lambda: self._census.by_status,
        )


def _has_failing_read(state: NodeState) -> bool:
    sections = state.report.facts.values() if state.report else ()
    return any(one.state is SectionState.UNKNOWN and not one.pending for one in sections)


def _fault_series(healths: Mapping[str, Health]) -> list[tuple[str, ...]]:
    """Failures come first, and each node's worst before any node's second, so most are named."""
    ranked = sorted(
        (
            fault.level is not Level.FAIL,
            rank,
            name,
            printable(fault.device),
            fault.check,
            fault.level.value,
            fault.remedy.value,
        )
        for name, health in healths.items()
        for rank, fault in enumerate(health.faults)
    )
    return list(dict.fromkeys(tuple(labels) for _is_warning, _rank, *labels in ranked))


def _by_check(healths: Iterable[Health]) -> Readings:
    """Every series is there from the start, for alerts."""
    counts: dict[tuple[str, ...], float] = {
        (check, level.value): 0 for check in CHECKS for level in (Level.FAIL, Level.WARN)
    }
    for health in healths:
        for series in {(one.check, one.level.value) for one in health.faults}:
            counts[series] += 1
    return counts


def _by_status(healths: Iterable[Health]) -> Readings:
    counts: dict[tuple[str, ...], float] = {
        (hardware, status.value): 0 for hardware in ("gpu", "rdma") for status in Status
    }
    for health in healths:
        for hardware, verdict in (("gpu", health.gpu), ("rdma", health.rdma)):
            if verdict:
                counts[hardware, verdict.status.value] += 1
    return counts
