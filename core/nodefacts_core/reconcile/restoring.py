"""Putting a Node's keys back from its earlier version, while its agent waits for its turn.

Labels, annotations and the taints that evict nobody are put back. A taint that evicts has to
pass the gate. That, conditions and resources wait for the agent's report.
"""

from nodefacts_core.health.label_names import HEALTH, RDMA_HEALTH
from nodefacts_core.health.verdicts import Status
from nodefacts_core.node.history import ValueChange, Why, new_entry, read_history, write_history
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import BUILT_IN, Kind, OutputKey
from nodefacts_core.node.ownership import (
    BASELINE,
    HEALTH_RECORD,
    HISTORY,
    RECORDS,
    Ownership,
    has_our_keys,
    read_ownership,
    write_ownership,
)
from nodefacts_core.node.registration import is_unregistered
from nodefacts_core.planning.plan import Plan

_WRITTEN_BY_A_MASTER = (HISTORY, HEALTH_RECORD, BASELINE, *RECORDS)


def has_same_records(earlier: LabelledNode, node: LabelledNode) -> bool:
    return all(
        earlier.annotations.get(name) == node.annotations.get(name) for name in _WRITTEN_BY_A_MASTER
    )


def edited_keys(earlier: LabelledNode, node: LabelledNode) -> dict[OutputKey, str]:
    """Returns the earlier values of our keys that differ now."""
    owned = filter(_can_be_restored, read_ownership(earlier.annotations).keys)
    values = ((key, earlier.value(key)) for key in owned)
    edited = {key: had for key, had in values if had is not None and had != node.value(key)}
    return {key: had for key, had in edited.items() if not _would_overrule(key, had, node)}


def _can_be_restored(key: OutputKey) -> bool:
    if key.kind is Kind.TAINT:
        return not key.name.endswith(":NoExecute")
    return key.kind in (Kind.LABEL, Kind.ANNOTATION)


def _would_overrule(key: OutputKey, had: str, node: LabelledNode) -> bool:
    """Only a report can turn another verdict into `ok`."""
    return key.name in (HEALTH, RDMA_HEALTH) and had == Status.OK and node.value(key) is not None


def restoring_plan(earlier: LabelledNode, node: LabelledNode, now: float) -> Plan:
    if earlier.uid != node.uid:
        return _carried_over(earlier, node, now) if _is_successor(earlier, node) else Plan(node)
    # A master adds to the history with each change, so any other change is a hand edit.
    is_by_hand = HISTORY in node.annotations and has_same_records(earlier, node)
    if not (is_by_hand and (changes := edited_keys(earlier, node))):
        return Plan(node)
    history = _history(node, Why.HAND_EDIT, changes, now)
    return Plan(node, changes, {HISTORY: history}, needs_version_check=True)


def _is_successor(earlier: LabelledNode, node: LabelledNode) -> bool:
    """A new Node may be another machine, unless the kubelet gives the same boot for both."""
    if not node.boot_id or node.boot_id != earlier.boot_id:
        return False
    is_untouched = not (has_our_keys(node) or is_unregistered(node))
    # With its labels and without its taints, a node would draw the jobs that they kept away.
    is_degraded = Status.DEGRADED in map(earlier.labels.get, (HEALTH, RDMA_HEALTH))
    owned = read_ownership(earlier.annotations).keys
    has_all_taints = all(_can_be_restored(key) for key in owned if key.kind is Kind.TAINT)
    return is_untouched and has_all_taints and not is_degraded


def _carried_over(earlier: LabelledNode, node: LabelledNode, now: float) -> Plan:
    owned, edited = read_ownership(earlier.annotations), edited_keys(earlier, node)
    if not (changes := {key: had for key, had in edited.items() if node.value(key) is None}):
        return Plan(node)
    ownership = Ownership(
        {key: owned.keys[key] for key in changes},
        {key: producer for key, producer in owned.producers.items() if key in changes},
        owned.inherited.intersection(changes),
        grace_deadline=owned.grace_deadline,
    )
    records = write_ownership(ownership) | {HISTORY: _history(node, Why.FIRST, changes, now)}
    kept = earlier.annotations.keys() & {BASELINE, HEALTH_RECORD}
    records |= {name: earlier.annotations[name] for name in kept}
    return Plan(node, changes, records, needs_version_check=True)


def _history(node: LabelledNode, why: Why, changes: dict[OutputKey, str], now: float) -> str:
    values = {key: ValueChange(node.value(key), value) for key, value in changes.items()}
    entry = new_entry(int(now), why, str(BUILT_IN), values)
    return write_history([*read_history(node.annotations.get(HISTORY)), entry])
