"""When nobody looks at a node, and what is then written to one that has never reported."""

from nodefacts_core.facts.report import Report
from nodefacts_core.health.label_names import HEALTH, RDMA_HEALTH
from nodefacts_core.health.verdicts import Status
from nodefacts_core.labelers.nvidia.operator import is_paused
from nodefacts_core.node.history import ValueChange, Why, new_entry, read_history, write_history
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import BUILT_IN, OutputKey, label_key
from nodefacts_core.node.ownership import HISTORY, read_ownership
from nodefacts_core.planning.conditions import condition_changes
from nodefacts_core.planning.health_conditions import SILENT_REASON, silenced
from nodefacts_core.planning.plan import Plan

# An agent speaks once in each round, so one that is connected may miss this many.
_MISSED_ROUNDS = 3


def has_verdict(node: LabelledNode) -> bool:
    """Only a node that shows its health can show it wrongly through silence."""
    return HEALTH in node.labels or RDMA_HEALTH in node.labels or bool(node.conditions)


def was_silent(node: LabelledNode) -> bool:
    """Whether an earlier leader has found the node silent. Its alert then need not start again."""
    if any(one.reason == SILENT_REASON for one in node.conditions.values()):
        return True
    if Status.UNKNOWN not in (node.labels.get(HEALTH), node.labels.get(RDMA_HEALTH)):
        return False
    return any(one.why == Why.SILENCE for one in read_history(node.annotations.get(HISTORY))[-1:])


def is_looked_at(
    node: LabelledNode, report: Report | None, interval: float, now: float, last_check: float
) -> bool:
    """Judges a node whose agent is connected.

    Any word since the last check counts, since the agent's rounds may be shorter than the checks'.
    """
    if report is None or (report.facts["gpu.device"].is_awaited and not is_paused(node.labels)):
        return False
    return (
        not interval or report.heard > last_check or now - report.heard < _MISSED_ROUNDS * interval
    )


def silent_plan(node: LabelledNode, now: float) -> Plan:
    """Silence is no evidence that hardware is gone or mended, so it only takes `ok` away."""
    owned, conditions = read_ownership(node.annotations), silenced(node, now)
    found = condition_changes(node, conditions)
    changes: dict[OutputKey, str | None] = {
        key: Status.UNKNOWN.value
        for key in map(label_key, (HEALTH, RDMA_HEALTH))
        if key in owned.keys and owned.producer_of(key) == BUILT_IN and node.value(key) == Status.OK
    }
    changes |= found.changes
    records = dict(found.records)
    if changes:
        values = {key: ValueChange(node.value(key), value) for key, value in changes.items()}
        entry = new_entry(int(now), Why.SILENCE, str(BUILT_IN), values)
        records[HISTORY] = write_history([*read_history(node.annotations.get(HISTORY)), entry])
    return Plan(node, changes, records, needs_version_check=True, conditions=conditions)
