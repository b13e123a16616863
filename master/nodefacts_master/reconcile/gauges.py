"""The metrics that count nodes by what their state holds."""

from collections.abc import Callable, Iterable, Mapping

from nodefacts_core.base.text import printable
from nodefacts_core.facts.model import SectionState
from nodefacts_core.health.checks import CHECKS, Level
from nodefacts_core.health.verdicts import Health, Status
from nodefacts_core.node.quarantine import QUARANTINE
from nodefacts_core.reconcile.state import NodeState
from nodefacts_master.metrics import Metrics
from nodefacts_master.reconcile.fleet import Fleet
from nodefacts_runtime.serving.metrics import Readings

# A metric names no more nodes than this, so that an outage does not flood Prometheus.
MOST_NODE_SERIES = 100
# It has room for every GPU of a few racks, since one dead link can show on them all.
MOST_FAULT_SERIES = 500


def add_fleet_gauges(metrics: Metrics, fleet: Fleet, is_leading: Callable[[], bool]) -> None:
    def total(of: Callable[[NodeState], int]) -> Callable[[], int]:
        return lambda: sum(map(of, fleet.states.values()))

    def healths() -> dict[str, Health]:
        nodes = fleet.nodes if is_leading() else {}
        return {name: fleet.health(node) for name, node in nodes.items()}

    def silent() -> list[str]:
        return sorted(name for name, state in fleet.states.items() if state.is_silent)

    gauge = metrics.reading
    gauge("nodes", "Nodes in the cluster.", lambda: len(fleet.nodes))
    gauge(
        "nodes_unheard",
        "Nodes that should have an agent, and have no report.",
        lambda: len(fleet.nodes_in_scope().keys() - fleet.reports().keys()),
    )
    metrics.readings(
        "node_silent",
        "1 for each node that nobody has looked at for health.silence.",
        ("node",),
        lambda: {(name,): 1 for name in silent()[:MOST_NODE_SERIES]},
    )
    metrics.readings(
        "series_left_out",
        "Series that a metric lacks, since it has too many.",
        ("metric",),
        lambda: {
            ("node_silent",): max(len(silent()) - MOST_NODE_SERIES, 0),
            ("fault",): max(len(_fault_series(healths())) - MOST_FAULT_SERIES, 0),
        },
    )
    metrics.readings(
        "fault",
        "1 for each open hardware fault.",
        ("node", "device", "check", "level", "remedy"),
        lambda: dict.fromkeys(_fault_series(healths())[:MOST_FAULT_SERIES], 1),
    )
    gauge(
        "nodes_quarantined",
        "Nodes that a person holds out of service.",
        lambda: sum(QUARANTINE in node.annotations for node in fleet.nodes.values()),
    )
    gauge("nodes_with_problems", "Nodes with a problem.", total(lambda state: bool(state.problems)))
    gauge("nodes_with_unknown_facts", "Nodes on which a read fails.", total(_has_failing_read))
    gauge(
        "changes_held",
        "Changes that the brake holds, over all nodes.",
        lambda: sum(map(len, fleet.brake.holding.values())),
    )
    gauge(
        "losses_waiting",
        "Removals that wait at the gate, over all nodes.",
        total(lambda state: len(state.gate.waiting)),
    )
    metrics.readings(
        "nodes_with_fault",
        "Nodes with a hardware fault.",
        ("check", "level"),
        lambda: _by_check(healths().values()),
    )
    metrics.readings(
        "nodes_by_health",
        "Nodes by their verdict.",
        ("hardware", "status"),
        lambda: _by_status(healths().values()),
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
