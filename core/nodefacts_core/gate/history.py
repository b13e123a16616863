"""Adding a plan's changes, each with its cause, to the Node's history in that same plan."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter

from nodefacts_core.facts.model import Facts
from nodefacts_core.gate.causes import Causes
from nodefacts_core.gate.decision import Cause
from nodefacts_core.health.baseline import ACCEPTED
from nodefacts_core.labelers.health import HEALTH_LABELS
from nodefacts_core.node.history import (
    Change,
    Entry,
    Why,
    new_entry,
    read_history,
    was_edited,
    write_history,
)
from nodefacts_core.node.outputs import Kind, Origin, OutputKey, origin_of
from nodefacts_core.node.ownership import APPROVED, BASELINE, HISTORY, read_risks
from nodefacts_core.node.protection import DEFAULT_LABELS
from nodefacts_core.planning.plan import Plan
from nodefacts_core.planning.policy import Policy

# Of a change too large for its entry, these keys are kept first.
_TELLING = frozenset({*DEFAULT_LABELS, *HEALTH_LABELS, "nvidia.com/cuda.driver-version.full"})


@dataclass(frozen=True, slots=True)
class Circumstances:
    """What the master knows of how a plan came about."""

    # What the node was last planned from. None if this master has not planned it before.
    policy: Policy | None = None
    facts: Facts | None = None
    hand_edits: Collection[OutputKey] = ()
    # As the gate has found them, since a loss may have waited through other changes.
    loss_causes: Mapping[OutputKey, Cause] | None = None


def with_history(plan: Plan, causes: Causes, before: Circumstances, now: float) -> Plan:
    if not plan.changes:
        return plan
    node, wanted = plan.node, causes.wanted
    entries = read_history(node.annotations.get(HISTORY))
    grouped: dict[tuple[Why, str], dict[OutputKey, Change]] = {}
    if not wanted.owned.keys and not entries:
        grouped[Why.FIRST, ""] = dict.fromkeys(plan.changes, Change(None, None))
    else:
        changes = {key: Change(node.value(key), value) for key, value in plan.changes.items()}
        for key in sorted(changes, key=lambda key: _place_in_line(key, changes[key])):
            maker = (
                output.maker if (output := wanted.outputs.get(key)) else wanted.owned.made_by(key)
            )
            why = _why(key, maker, causes, before, entries)
            grouped.setdefault((why, "" if why is Why.HAND_EDIT else maker), {})[key] = changes[key]
    # The built-in keys come last, so that many small entries do not push them out.
    for why, maker in sorted(grouped, key=itemgetter(1), reverse=True):
        entries.append(new_entry(int(now), why, maker, grouped[why, maker]))
    return replace(plan, records={**plan.records, HISTORY: write_history(entries)})


def _place_in_line(key: OutputKey, change: Change) -> tuple[bool, bool, OutputKey]:
    _, name = key
    return name not in _TELLING, change.before is None, key


def _why(
    key: OutputKey, maker: str, causes: Causes, before: Circumstances, entries: Sequence[Entry]
) -> Why:
    node, (kind, name) = causes.wanted.node, key
    if key in before.hand_edits or _was_edited_unseen(key, causes, before, entries):
        return Why.HAND_EDIT
    if key in read_risks(node.annotations, APPROVED):
        return Why.APPROVAL
    is_health = kind is Kind.CONDITION or name in HEALTH_LABELS
    if is_health and node.annotations.get(BASELINE) == ACCEPTED:
        return Why.ACCEPT
    if _cause(key, causes, before) is Cause.FACTS:
        return Why.FACTS
    is_by_rule = origin_of(maker) is Origin.RULE and not maker.startswith("sources.")
    has_same_rules = before.policy is not None and before.policy.rules == causes.policy.rules
    is_new_config = before.policy is not None and before.policy.config != causes.policy.config
    if is_by_rule and not (has_same_rules and is_new_config):
        return Why.RULE
    return Why.CONFIGURATION


def _was_edited_unseen(
    key: OutputKey, causes: Causes, before: Circumstances, entries: Sequence[Entry]
) -> bool:
    """While no master ran."""
    if before.policy is not None or key not in causes.wanted.owned.keys:
        return False
    present = causes.wanted.node.value(key)
    return present is None or was_edited(entries, key, present)


def _cause(key: OutputKey, causes: Causes, before: Circumstances) -> Cause:
    if before.loss_causes and key in before.loss_causes:
        return before.loss_causes[key]
    # Mostly only one of the two has changed, and then nothing has to be derived again.
    if before.policy is causes.policy:
        return Cause.FACTS
    if before.policy is not None and before.facts is causes.report:
        return Cause.POLICY
    return causes.of(key, before.policy)
