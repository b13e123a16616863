"""Finding the losses in a plan, for the gate to decide."""

from collections.abc import Callable, Iterator
from typing import assert_never

from nodefacts_core.facts.model import Facts
from nodefacts_core.gate.decision import Action, Cause, Loss
from nodefacts_core.kube.syntax import unprefixed
from nodefacts_core.node.desired import Desired
from nodefacts_core.node.outputs import (
    Kind,
    Origin,
    OutputKey,
    origin_of,
)
from nodefacts_core.node.ownership import APPROVED, HELD, read_risks
from nodefacts_core.node.protection import Protection
from nodefacts_core.planning.plan import Plan


def losses_in(
    plan: Plan,
    wanted: Desired,
    report: Facts,
    protection: Protection,
    cause_of: Callable[[OutputKey], Cause],
) -> Iterator[Loss]:
    annotations = plan.node.annotations
    for key, value in plan.changes.items():
        if (action := _action(key, value, wanted, report)) is None:
            continue
        kind, name = key
        protected_by = protection.reason(name, annotations) if kind is Kind.LABEL else ""
        if action is Action.CHANGE and not protected_by:
            continue
        cause = cause_of(key)
        if action is Action.CHANGE and cause is Cause.FACTS:
            continue
        held = key in read_risks(annotations, HELD)
        approved = key in read_risks(annotations, APPROVED)
        yield Loss(key, action, cause, protected_by, held, approved)


def _action(key: OutputKey, value: str | None, wanted: Desired, report: Facts) -> Action | None:
    """None for a change that takes nothing of ours away."""
    kind, name = key
    if key not in wanted.owned.keys:
        is_new_taint = kind is Kind.TAINT and name not in wanted.node.values(kind)
        return Action.EVICT if is_new_taint and name.endswith(":NoExecute") else None
    if value is None:
        return Action.REMOVE
    # Putting back what someone removed by hand is a repair.
    if name not in wanted.node.values(kind):
        return None
    return Action.REMOVE if _maker_has_gone(key, wanted, report) else Action.CHANGE


def _maker_has_gone(key: OutputKey, wanted: Desired, report: Facts) -> bool:
    """Whether the value changes because the file or rule that overrode another is missing."""
    recorded, now = wanted.owned.made_by(key), wanted.outputs[key].maker
    if recorded == now:
        return False
    match origin := origin_of(recorded):
        case Origin.BUILT_IN | Origin.TOPOLOGY:
            return False
        case Origin.FEATURES_D:
            _, name = key
            return report.attributes("local.label").keys().isdisjoint((name, unprefixed(name)))
        case Origin.THIRD_PARTY:
            # A rule, or another object, may have displaced its value. No other producer can.
            return origin_of(now) not in (Origin.RULE, Origin.THIRD_PARTY)
        case Origin.CUSTOM_D | Origin.RULE:
            return all(rule.id != recorded for rule, _ in wanted.outcomes)
        case _:
            assert_never(origin)
