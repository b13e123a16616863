"""Finding the losses in a plan, for the gate to decide."""

from collections.abc import Callable, Iterator, Mapping
from typing import assert_never

from nodefacts_core.facts.model import Facts
from nodefacts_core.gate.decision import Action, Cause, Loss
from nodefacts_core.kube.syntax import unprefixed
from nodefacts_core.labelers.health import HEALTH, REMEDY
from nodefacts_core.labelers.nvidia.operator import chooses_its_operands
from nodefacts_core.node.conditions import FALSE
from nodefacts_core.node.desired import Desired
from nodefacts_core.node.outputs import Kind, Origin, OutputKey, origin_of
from nodefacts_core.node.ownership import APPROVED, HELD, read_risks
from nodefacts_core.node.protection import Protection
from nodefacts_core.planning.plan import Plan
from nodefacts_core.rules.engine import Verdict

# The feature `local.origin`: the file and line of each label from features.d.
Places = Mapping[str, str]


def losses_in(
    plan: Plan,
    wanted: Desired,
    report: Facts,
    protection: Protection,
    cause_of: Callable[[OutputKey], Cause],
    earlier_places: Callable[[OutputKey], Places] = lambda _: {},
) -> Iterator[Loss]:
    annotations = plan.node.annotations
    for key, value in plan.changes.items():
        if (action := _action(key, value, wanted)) is None:
            continue
        if action is Action.CHANGE and _falls_back(key, wanted, report, earlier_places(key)):
            action = Action.REMOVE
        kind, name = key
        protected_by = protection.reason(name, annotations) if kind is Kind.LABEL else ""
        if not protected_by and (action is Action.CHANGE or _ends_with_its_fault(key, wanted)):
            continue
        by_takeover = _is_by_takeover(key, action, wanted)
        cause = Cause.POLICY if by_takeover else cause_of(key)
        if action is Action.CHANGE and cause is Cause.FACTS:
            continue
        held = key in read_risks(annotations, HELD)
        approved = key in read_risks(annotations, APPROVED)
        yield Loss(key, action, cause, protected_by, held, approved, by_takeover)


def _ends_with_its_fault(key: OutputKey, wanted: Desired) -> bool:
    """The remedy goes as the health changes, or a controller would act on it for a healthy node."""
    return key == (Kind.LABEL, REMEDY) and (Kind.LABEL, HEALTH) in wanted.outputs


def _is_by_takeover(key: OutputKey, action: Action, wanted: Desired) -> bool:
    if action is Action.FAIL:
        return False
    if key in wanted.owned.keys:
        return key in wanted.owned.inherited
    return action is Action.CHANGE or wanted.owned.is_all_inherited


def _overwrites_in_takeover(key: OutputKey, wanted: Desired) -> bool:
    """Whether a label that NFD did not list changes in our first write, or is held since then."""
    if wanted.node.value(key) is None:
        return False
    return wanted.owned.is_all_inherited or key in read_risks(wanted.node.annotations, HELD)


def _action(key: OutputKey, value: str | None, wanted: Desired) -> Action | None:
    """None for a change that takes nothing of ours away."""
    kind, name = key
    if kind is Kind.CONDITION:
        return _action_on_condition(name, wanted)
    if key not in wanted.owned.keys:
        if kind is Kind.LABEL and value is None and _is_seeded_loss(name, wanted):
            return Action.REMOVE
        if kind is Kind.LABEL and value is not None and _overwrites_in_takeover(key, wanted):
            return Action.CHANGE
        is_new_taint = kind is Kind.TAINT and name not in wanted.node.values(kind)
        return Action.EVICT if is_new_taint and name.endswith(":NoExecute") else None
    if value is None:
        return Action.REMOVE
    # Putting back what someone removed by hand is a repair.
    return Action.CHANGE if name in wanted.node.values(kind) else None


def _action_on_condition(name: str, wanted: Desired) -> Action | None:
    before, after = wanted.node.conditions.get(name), wanted.conditions.get(name)
    if after is None:
        return Action.REMOVE
    was_bad = before is not None and before.status == FALSE
    return Action.FAIL if after.status == FALSE and not was_bad else None


def _is_seeded_loss(label: str, wanted: Desired) -> bool:
    """Whether a GPU Operator label that we set goes for a reason that has not passed the gate.

    With the last card they all go, but only after the PCI labels have. And what the node's own
    labels choose always flows.
    """
    has_cards = bool(wanted.operator_keys)
    is_seeded = label in wanted.owned.seeded
    return is_seeded and has_cards and not chooses_its_operands(wanted.node.labels)


def _falls_back(key: OutputKey, wanted: Desired, report: Facts, earlier: Places) -> bool:
    """Whether a value changes because the file or rule that overrode another has let go."""
    recorded, now = wanted.owned.made_by(key), wanted.outputs[key].maker
    _, name = key
    match origin := origin_of(recorded):
        case Origin.BUILT_IN | Origin.TOPOLOGY:
            return False
        case Origin.FEATURES_D if now == recorded:
            # Files are read in the order of their names, and a later one wins.
            file = _file_of(name, report.attributes("local.origin"))
            return bool(file) and file < _file_of(name, earlier)
        case Origin.FEATURES_D:
            return report.attributes("local.label").keys().isdisjoint((name, unprefixed(name)))
        case Origin.THIRD_PARTY:
            # A rule, or another object, may have displaced its value. No other producer can.
            return origin_of(now) not in (Origin.RULE, Origin.THIRD_PARTY)
        case Origin.CUSTOM_D | Origin.RULE:
            return now != recorded and _rule_has_let_go(recorded, now, wanted)
        case _:
            assert_never(origin)


def _rule_has_let_go(rule_id: str, successor: str, wanted: Desired) -> bool:
    verdicts = [outcome.verdict for rule, outcome in wanted.outcomes if rule.id == rule_id]
    if not verdicts:
        return True
    # When one rule stops matching and another gives the key, facts have chosen between values.
    has_rule_taken_over = origin_of(successor) in (Origin.CUSTOM_D, Origin.RULE)
    return Verdict.MATCHED not in verdicts and not has_rule_taken_over


def _file_of(label: str, places: Places) -> str:
    place = places.get(label) or places.get(unprefixed(label), "")
    file, _, _line = place.rpartition(":")
    return file
