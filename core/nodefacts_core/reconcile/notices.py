"""What people are told of a step and of its write: once, in the log and in Events."""

from collections.abc import Iterable, Iterator

from nodefacts_core.base.errors import Problem, quoted
from nodefacts_core.base.text import some
from nodefacts_core.health.label_names import HEALTH
from nodefacts_core.kube.syntax import unprefixed
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import OutputKey, label_key
from nodefacts_core.node.ownership import HELD, NFD, read_lists, read_risks
from nodefacts_core.planning.plan import Plan
from nodefacts_core.reconcile.effects import (
    Effect,
    EventReason,
    LogLevel,
    LogLine,
    NodeEvent,
    RuleFailed,
)
from nodefacts_core.reconcile.review import Review, describe
from nodefacts_core.reconcile.state import NodeState
from nodefacts_core.rules.engine import RuleResult

_MOST_PROBLEMS = 50


def findings(found: Review) -> tuple[NodeState, list[Effect]]:
    """Keep the node's problems and health in its state, and tell of what is new in them."""
    state, desired = found.state, found.desired
    effects: list[Effect] = []
    if desired.disowned:
        names = some([quoted(key.name) for key in desired.disowned])
        message = (
            f"the ownership lists named {names}, which nodefacts cannot have written. The entries "
            "are dropped and the keys stay; find out who edits this Node's annotations"
        )
        state = state._replace(ownership_problem=Problem("ownership", message))
        effects.append(NodeEvent(EventReason.OWNERSHIP_REFUSED, message, names))
    listed = filter(None, (state.ownership_problem, *found.contested, *found.problems))
    problems = tuple(dict.fromkeys(listed))[:_MOST_PROBLEMS]
    effects += (
        LogLine(LogLevel.PROBLEM, str(one)) for one in problems if one not in state.problems
    )
    for rule, outcome in desired.outcomes:
        if outcome.verdict is RuleResult.FAILED:
            effects.append(RuleFailed(rule, outcome.why))
    state = state._replace(
        health=desired.health,
        problems=problems,
        contested=tuple(one.subject for one in found.contested),
    )
    return state, effects


def of_write(found: Review, state: NodeState) -> Iterator[Effect]:
    plan, node = found.plan, found.plan.node
    if plan.changes:
        yield LogLine(LogLevel.INFO, f"node {node.name}: {_summary(plan)}")
    if reverted := [key for key in sorted(state.hand_edits) if plan.changes.get(key) is not None]:
        yield of_repair(node, reverted)
    if record := plan.records.get(HELD):
        held = sorted(read_risks({HELD: record}, HELD))
        changes = "; ".join(describe(key, found.desired) for key in held)
        message = f"The brake holds {changes}. If that is intended, run `nodefacts approve`."
        yield NodeEvent(EventReason.CHANGE_HELD, message, node.version)
    for fault in found.desired.health.opened:
        message = f"{fault} ({fault.check}, {fault.level}). Next: {fault.next_step}."
        if (failures := found.desired.health.failures.get(fault.uuid, 0)) > 1:
            message += f" This card has asked for {failures} reboots recently."
        yield NodeEvent(EventReason.HARDWARE_FAULT, message, f"{fault.identity} {node.version}")
    if plan.changes.get(label_key(HEALTH)) == "degraded":
        because = found.desired.outputs[label_key(HEALTH)].because
        message = f"{because}. See `nodefacts health {node.name}`."
        yield NodeEvent(EventReason.GPU_DEGRADED, message, node.version)


def of_repair(node: LabelledNode, reverted: Iterable[OutputKey]) -> NodeEvent:
    names = ", ".join(f"{key.kind.noun} {key.name}" for key in reverted)
    message = (
        f"Put back {names}: nodefacts undoes edits of the keys that it owns. See `nodefacts "
        f"explain {node.name}`."
    )
    return NodeEvent(EventReason.EDIT_REVERTED, message, node.version)


def of_dry_run(found: Review) -> str:
    plan, desired = found.plan, found.desired
    text = f"would have {_summary(plan)}" if plan.changes else "would have changed nothing"
    # We could make a topology label that we leave alone because someone else has set it.
    topology = set(map(label_key, desired.inputs.policy.config.topology_keys))
    ours = desired.outputs.keys() | (topology & desired.refused.keys())
    if extra := sorted(key.name for key in read_lists(plan.node.annotations, NFD).keys() - ours):
        text += f"; NFD has {len(extra)} key(s) that nodefacts does not produce ({_some(extra)})"
    return f"dry run: node {plan.node.name}: {text}"


def _some(names: Iterable[str], most: int = 4) -> str:
    names = [unprefixed(name) for name in names]
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")


def _summary(plan: Plan) -> str:
    by_verb = {
        "set": [key.name for key, value in plan.changes.items() if value is not None],
        "removed": [key.name for key, value in plan.changes.items() if value is None],
    }
    parts = (f"{verb} {len(names)} ({_some(names)})" for verb, names in by_verb.items() if names)
    return " and ".join(parts)
