"""Finding the losses in a plan, for the gate to decide."""

from collections.abc import Callable, Iterator, Mapping

from nodefacts_core.gate.decision import BY_HEALTH, Action, Cause, Loss
from nodefacts_core.health.label_names import HEALTH, REMEDY
from nodefacts_core.health.verdicts import Status
from nodefacts_core.kube.syntax import unprefixed
from nodefacts_core.labelers.health import verdicts_by_label
from nodefacts_core.labelers.nvidia.operator import chooses_its_operands
from nodefacts_core.node.model import FALSE
from nodefacts_core.node.outputs import BUILT_IN, Kind, Origin, OutputKey, label_key
from nodefacts_core.node.ownership import APPROVED, HELD, read_risks
from nodefacts_core.planning.desired import Desired
from nodefacts_core.planning.plan import Plan
from nodefacts_core.rules.engine import RuleResult

# The feature `local.origin`: the file and line of each label from features.d.
Places = Mapping[str, str]


def losses_in(
    plan: Plan,
    desired: Desired,
    cause_of: Callable[[OutputKey], Cause],
    earlier_places: Callable[[OutputKey], Places] = lambda _: {},
) -> Iterator[Loss]:
    annotations, protection = plan.node.annotations, desired.inputs.protection
    for key, value in plan.changes.items():
        if (action := _action(key, value, desired)) is None:
            continue
        if action is Action.CHANGE and _falls_back(key, desired, earlier_places(key)):
            action = Action.REMOVE
        protected_by = protection.reason(key.name, annotations) if key.kind is Kind.LABEL else ""
        if not protected_by and (action is Action.CHANGE or _ends_with_its_fault(key, desired)):
            continue
        by_takeover = _is_by_takeover(key, action, desired)
        cause = Cause.POLICY if by_takeover else cause_of(key)
        if action is Action.CHANGE and cause is Cause.FACTS:
            continue
        held = key in read_risks(annotations, HELD)
        approved = key in read_risks(annotations, APPROVED)
        by_health = action in BY_HEALTH or (
            action is Action.EVICT and _comes_from_health(key, desired)
        )
        yield Loss(
            key,
            action,
            cause,
            protected_by,
            held,
            approved,
            by_takeover,
            by_health and not by_takeover,
            by_health and desired.health.fails_only_expectations,
        )


def _ends_with_its_fault(key: OutputKey, desired: Desired) -> bool:
    """The remedy goes as the health changes, or a controller would act on it for a healthy node."""
    return key == label_key(REMEDY) and label_key(HEALTH) in desired.outputs


def _is_by_takeover(key: OutputKey, action: Action, desired: Desired) -> bool:
    if action in (Action.FAIL, Action.DEGRADE):
        return False
    if key in desired.owned.keys:
        return key in desired.owned.inherited
    return action is Action.CHANGE or desired.owned.is_all_inherited


def _is_in_takeover(key: OutputKey, desired: Desired) -> bool:
    """Whether a label that NFD did not list changes in our first write, or is held since then."""
    return desired.owned.is_all_inherited or key in read_risks(desired.node.annotations, HELD)


def _action(key: OutputKey, value: str | None, desired: Desired) -> Action | None:
    """Returns None for a change that takes nothing of ours away."""
    if key.kind is Kind.CONDITION:
        return _action_on_condition(key.name, desired)
    is_present = desired.node.value(key) is not None
    if key in desired.owned.keys:
        if value is None:
            return Action.REMOVE
        if _is_degraded_by_expectations(key, value, desired):
            return Action.DEGRADE
        # Putting back what someone removed by hand is a repair.
        return Action.CHANGE if is_present else None
    if key.kind is Kind.LABEL and value is None:
        return Action.REMOVE if _is_seeded_loss(key.name, desired) else None
    if key.kind is Kind.LABEL:
        return Action.CHANGE if is_present and _is_in_takeover(key, desired) else None
    return _action_of_new_taint(key, desired) if key.kind is Kind.TAINT and not is_present else None


def _is_degraded_by_expectations(key: OutputKey, value: str, desired: Desired) -> bool:
    """Only a node that is `ok` loses anything, or one that was when the brake began to hold."""
    if value != Status.DEGRADED or key.kind is not Kind.LABEL:
        return False
    node, verdict = desired.node, verdicts_by_label(desired.health).get(key.name)
    was_ok = node.value(key) == Status.OK or key in read_risks(node.annotations, HELD)
    return was_ok and verdict is not None and verdict.rests_on_expectations


def _action_of_new_taint(key: OutputKey, desired: Desired) -> Action | None:
    by_health = _comes_from_health(key, desired)
    # This taint has passed the gate before, and jobs must not slip in while it does so again.
    if by_health and key.name in desired.health.returning:
        return None
    if key.name.endswith(":NoExecute"):
        return Action.EVICT
    return Action.TAINT if by_health else None


def _comes_from_health(key: OutputKey, desired: Desired) -> bool:
    """The only taint that is built in is that of `health.taint`."""
    producer = desired.outputs[key].producer
    return producer == BUILT_IN or producer.id in desired.inputs.policy.rules_of_health


def _action_on_condition(name: str, desired: Desired) -> Action | None:
    before, after = desired.node.conditions.get(name), desired.conditions.get(name)
    if after is None:
        return Action.REMOVE
    was_bad = (before is not None and before.status == FALSE) or name in desired.health.returning
    return Action.FAIL if after.status == FALSE and not was_bad else None


def _is_seeded_loss(label: str, desired: Desired) -> bool:
    """Whether a GPU Operator label that we set goes for a reason that has not passed the gate.

    With the last card they all go, but only after the PCI labels have. And what the node's own
    labels choose always flows.
    """
    has_cards = bool(desired.operator_keys)
    is_seeded = label in desired.owned.seeded
    return is_seeded and has_cards and not chooses_its_operands(desired.node.labels)


def _falls_back(key: OutputKey, desired: Desired, earlier: Places) -> bool:
    """Whether a value changes because the file or rule that overrode another has let go."""
    recorded, present = desired.owned.producer_of(key), desired.outputs[key].producer
    facts, name = desired.inputs.facts, key.name
    match recorded.origin:
        case Origin.BUILT_IN | Origin.TOPOLOGY:
            return False
        case Origin.FEATURES_D if present == recorded:
            # Files are read in the order of their names, and a later one wins.
            file = _file_of(name, facts.attributes("local.origin"))
            return bool(file) and file < _file_of(name, earlier)
        case Origin.FEATURES_D:
            return facts.attributes("local.label").keys().isdisjoint((name, unprefixed(name)))
        case Origin.THIRD_PARTY:
            # A rule, or another object, may have displaced its value. No other producer can.
            return present.origin not in (Origin.RULE, Origin.THIRD_PARTY)
        case Origin.CUSTOM_D | Origin.RULE:
            return present != recorded and _rule_has_let_go(recorded.id, present.origin, desired)


def _rule_has_let_go(rule_id: str, successor: Origin, desired: Desired) -> bool:
    verdicts = [outcome.verdict for rule, outcome in desired.outcomes if rule.id == rule_id]
    if not verdicts:
        return True
    # When one rule stops matching and another gives the key, facts have chosen between values.
    return RuleResult.MATCHED not in verdicts and successor not in (Origin.CUSTOM_D, Origin.RULE)


def _file_of(label: str, places: Places) -> str:
    place = places.get(label) or places.get(unprefixed(label), "")
    file, _, _line = place.rpartition(":")
    return file
