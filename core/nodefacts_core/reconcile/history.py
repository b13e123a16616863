"""Adding a plan's changes, each with its cause, to the Node's history in that same plan."""

import re
from collections.abc import Mapping, Sequence

from nodefacts_core.base.tallies import group_by
from nodefacts_core.gate.causes import Causes
from nodefacts_core.gate.decision import Cause
from nodefacts_core.health.acceptance import awaits_acceptance
from nodefacts_core.health.label_names import HEALTH_LABELS
from nodefacts_core.node.history import (
    Entry,
    ValueChange,
    Why,
    entry_of,
    new_entry,
    read_history,
    was_edited,
    write_history,
)
from nodefacts_core.node.label_changes import LabelChange, values_taken
from nodefacts_core.node.outputs import BUILT_IN, Kind, Origin, OutputKey, Producer
from nodefacts_core.node.ownership import (
    APPROVED,
    HEALTH_RECORD,
    HISTORY,
    read_risks,
    stored_health,
)
from nodefacts_core.node.protection import DEFAULT_LABELS
from nodefacts_core.planning.desired import Desired
from nodefacts_core.planning.plan import Plan
from nodefacts_core.reconcile.state import NodeState

# Of a change too large for its entry, these keys are kept first.
_TELLING = frozenset({*DEFAULT_LABELS, *HEALTH_LABELS, "nvidia.com/cuda.driver-version.full"})
_OF_AN_OFFER = re.compile(r"nvidia\.com/(?:mig-.+\.count|gpu\.replicas)")


# A plan's changes, by why they are made and by their producer.
ByCause = Mapping[tuple[Why, str], Mapping[OutputKey, ValueChange]]


def changes_by_cause(plan: Plan, causes: Causes, state: NodeState) -> ByCause:
    if not plan.changes:
        return {}
    node, desired = plan.node, causes.desired
    entries = read_history(node.annotations.get(HISTORY))
    changes = {key: ValueChange(node.value(key), value) for key, value in plan.changes.items()}
    if not desired.owned.keys and not entries:
        return {(Why.FIRST, ""): changes}
    grouped: dict[tuple[Why, str], dict[OutputKey, ValueChange]] = {}
    for key in sorted(changes, key=lambda key: _place_in_line(key, changes[key])):
        output = desired.outputs.get(key)
        producer = output.producer if output else desired.owned.producer_of(key)
        if _is_hand_edit(key, desired, state, entries):
            why, producer = Why.HAND_EDIT, BUILT_IN
        else:
            why = _why(key, producer, causes, state)
        grouped.setdefault((why, str(producer)), {})[key] = changes[key]
    return grouped


def with_history(plan: Plan, desired: Desired, grouped: ByCause) -> Plan:
    of_hardware = _of_hardware(desired) if HEALTH_RECORD in plan.records else []
    if not (grouped or of_hardware):
        return plan
    entries = [*read_history(plan.node.annotations.get(HISTORY)), *of_hardware]
    # The built-in keys come last, so that many small entries do not push them out.
    for why, by in sorted(grouped, key=lambda group: group[1], reverse=True):
        entries.append(new_entry(int(desired.inputs.cluster_time), why, by, grouped[why, by]))
    return plan._replace(records={**plan.records, HISTORY: write_history(entries)})


def labels_taken(name: str, time: float, grouped: ByCause) -> list[LabelChange]:
    taken = {cause: values_taken(changes) for cause, changes in grouped.items()}
    return [
        LabelChange(name, int(time), why, producer, values)
        for (why, producer), values in taken.items()
        if values
    ]


def _of_hardware(desired: Desired) -> list[Entry]:
    now, entries = int(desired.inputs.cluster_time), []
    for what, changes in group_by(desired.health.changes, lambda one: one.what).items():
        values = {one.subject: ValueChange(one.before, one.after) for one in changes}
        entries.append(entry_of(now, Why(what), "", values))
    return entries


def _place_in_line(key: OutputKey, change: ValueChange) -> tuple[bool, bool, OutputKey]:
    # These show which workloads a MIG change has stranded.
    is_of_an_offer = change.before is not None and _OF_AN_OFFER.fullmatch(key.name)
    return not (key.name in _TELLING or is_of_an_offer), change.before is None, key


def _is_hand_edit(
    key: OutputKey, desired: Desired, state: NodeState, entries: Sequence[Entry]
) -> bool:
    if key in state.hand_edits:
        return True
    if state.previous.policy is not None or key not in desired.owned.keys:
        return False
    # A new leader finds the edits that were made while no master ran.
    present = desired.node.value(key)
    return present is None or was_edited(entries, key, present)


def _why(key: OutputKey, producer: Producer, causes: Causes, state: NodeState) -> Why:
    annotations, policy = causes.desired.node.annotations, causes.desired.inputs.policy
    if key in read_risks(annotations, APPROVED):
        return Why.APPROVAL
    is_health = key.kind is Kind.CONDITION or key.name in HEALTH_LABELS
    if is_health and awaits_acceptance(stored_health(annotations)):
        return Why.ACCEPT
    if is_health and state.is_silent and state.previous.policy is policy:
        return Why.SILENCE
    if _cause(key, causes, state) is Cause.FACTS:
        return Why.FACTS
    is_by_rule = producer.origin is Origin.RULE and not producer.id.startswith("sources.")
    before = state.previous.policy
    is_config_edit = before and before.rules == policy.rules and before.config != policy.config
    return Why.RULE if is_by_rule and not is_config_edit else Why.CONFIGURATION


def _cause(key: OutputKey, causes: Causes, state: NodeState) -> Cause:
    # The gate's finding stands, since a loss may have waited through other changes.
    if key in state.gate.pending:
        return state.gate.pending[key].loss.cause
    # Mostly only one of the two has changed, and then nothing has to be derived again.
    previous, inputs = state.previous, causes.desired.inputs
    if previous.policy is inputs.policy:
        return Cause.FACTS
    if previous.facts is inputs.facts:
        return Cause.POLICY
    return causes.of(key, previous.policy)
