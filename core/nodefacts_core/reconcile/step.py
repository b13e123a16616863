"""All that the master decides for one node. The reconciler reads, takes this step, and writes."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from nodefacts_core.gate.causes import Causes
from nodefacts_core.gate.decision import Cause, Stage
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import OutputKey
from nodefacts_core.node.ownership import APPROVED, read_risks
from nodefacts_core.planning.conditions import condition_changes
from nodefacts_core.planning.derive import facts_for_rules
from nodefacts_core.planning.desired import Desired
from nodefacts_core.planning.health import silenced
from nodefacts_core.planning.plan import Plan
from nodefacts_core.reconcile import notices
from nodefacts_core.reconcile.cluster import ClusterView
from nodefacts_core.reconcile.damping import INTERVAL, writes_of
from nodefacts_core.reconcile.effects import (
    Awaited,
    Counted,
    Effect,
    Holds,
    LogLevel,
    LogLine,
    Requeue,
    RequeueReason,
)
from nodefacts_core.reconcile.history import with_history
from nodefacts_core.reconcile.review import IF_INTENDED, Review, describe, review
from nodefacts_core.reconcile.state import NodeState, PreviousInputs
from nodefacts_core.rules.groups import is_member

# How long a node's other changes wait for a template, so that all can go in one patch.
TEMPLATE_PATIENCE = 2.0
# A node's first labels wait longer, since templates are slow while a whole fleet connects.
_FIRST_TEMPLATE_PATIENCE = 15.0
# An agent that does not answer a request for a fresh report is asked again after this long.
_ASK_AGAIN = 10


class Step(NamedTuple):
    state: NodeState
    # What to write, and then to pass to `written`. It is None in a dry run, and while a node waits.
    plan: Plan | None = None
    effects: Sequence[Effect] = ()
    requeue: Requeue | None = None
    # How the plan came about, if it did from a report.
    review: Review | None = None


def step(state: NodeState, node: LabelledNode, cluster: ClusterView) -> Step:
    if state.report is None:
        return _without_report(state, node, cluster)
    # One patch does for the position and all else, but the repair of a hand edit does not wait.
    if node.name in cluster.locating and not state.hand_edits:
        return Step(state)
    # This is `derive` and then `plan`, or the result that a like node has had from them.
    desired, full_plan = cluster.planned(cluster.inputs(node, state.report, state.is_silent))
    state, for_template = _await_template(state, desired, cluster)
    if for_template:
        return Step(state, requeue=for_template)

    causes = Causes(desired)
    reviewed = review(state, full_plan, causes, cluster)
    state, effects = notices.findings(reviewed)
    effects += _for_brake(reviewed, cluster)
    requests = set(_requests(state, cluster.now))
    if Awaited.FRESH_REPORT in requests:
        state = state._replace(agent_asked_at=cluster.now)
    effects += requests
    state = state._replace(groups=_memberships(state, desired, cluster))
    requeue = min(_requeues(reviewed, cluster), default=None)

    if not cluster.is_dry_run:
        return Step(state, with_history(reviewed.plan, causes, state), effects, requeue, reviewed)
    if hash(line := notices.of_dry_run(reviewed)) != state.dry_run_logged:
        effects.append(LogLine(LogLevel.INFO, line))
    unwritten = len(reviewed.plan.changes)
    state = state._replace(hand_edits=(), unwritten=unwritten, dry_run_logged=hash(line))
    return Step(state, None, effects, requeue, reviewed)


def written(state: NodeState, taken: Step, now: float) -> tuple[NodeState, list[Effect]]:
    """The API server has accepted the step's plan. `state` may have had news since that step."""
    if (reviewed := taken.review) is None:
        return state._replace(write_error=""), []
    plan, inputs, previous = reviewed.plan, reviewed.desired.inputs, state.previous
    if not reviewed.desired.awaits_template:
        previous = PreviousInputs(inputs.policy, inputs.facts)
    after = state._replace(
        previous=previous,
        gate=state.gate.written(plan),
        damper=state.damper.written(writes_of(plan), _may_recur(reviewed, state.previous), now),
        hand_edits=(),
        write_error="",
        unwritten=0,
    )
    return after, list(notices.of_write(reviewed, state))


def _without_report(state: NodeState, node: LabelledNode, cluster: ClusterView) -> Step:
    """Silence is not evidence that the hardware is gone, so it changes only the conditions."""
    if cluster.is_dry_run or not state.is_silent:
        return Step(state)
    conditions = silenced(node, cluster.cluster_time)
    found = condition_changes(node, conditions)
    plan = Plan(node, found.changes, found.records, needs_version_check=True, conditions=conditions)
    return Step(state, plan)


def _await_template(
    state: NodeState, desired: Desired, cluster: ClusterView
) -> tuple[NodeState, Requeue | None]:
    if not desired.awaits_template:
        return state._replace(template_awaited_since=None), None
    if state.hand_edits:
        return state, None
    since = cluster.now if state.template_awaited_since is None else state.template_awaited_since
    is_first = not (desired.owned.keys or cluster.do_templates_fail)
    left = since + (_FIRST_TEMPLATE_PATIENCE if is_first else TEMPLATE_PATIENCE) - cluster.now
    # The wait is cut into short ones, since the template process may fail meanwhile.
    requeue = Requeue(min(left, TEMPLATE_PATIENCE), RequeueReason.TEMPLATE) if left > 0 else None
    return state._replace(template_awaited_since=since), requeue


def _for_brake(reviewed: Review, cluster: ClusterView) -> Iterator[Effect]:
    node, gate = reviewed.desired.node, reviewed.state.gate
    for key, pending in gate.pending.items():
        if pending.stage is Stage.BRAKE and key not in cluster.brake.holding:
            change = f"{describe(key, reviewed.desired)}, first on node {node.name}"
            yield LogLine(LogLevel.WARNING, f"the brake holds {change}; {IF_INTENDED}")
    yield from map(Counted, gate.counted)
    yield Holds(reviewed.held - read_risks(node.annotations, APPROVED))


def _requests(state: NodeState, now: float) -> Iterator[Awaited]:
    """A wait ends with a second reading, so a dead agent or watch cannot take a label away."""
    for pending in state.gate.waiting:
        if pending.stage is Stage.COUNT:
            yield Awaited.COMPLETE_COUNT
        elif now < pending.due:
            continue
        elif pending.loss.cause is Cause.POLICY:
            yield Awaited.FRESH_RULES
        elif state.agent_asked_at < pending.due or now >= state.agent_asked_at + _ASK_AGAIN:
            yield Awaited.FRESH_REPORT


def _requeues(reviewed: Review, cluster: ClusterView) -> Iterator[Requeue]:
    state, now = reviewed.state, cluster.now
    for pending in state.gate.waiting:
        if pending.stage is Stage.COUNT:
            continue
        if now < pending.due:
            yield Requeue(pending.due - now, RequeueReason.GATE)
        elif pending.loss.cause is Cause.FACTS:
            yield Requeue(_ASK_AGAIN, RequeueReason.GATE)
    if state.damper.restless(now):
        # With no write due, the problem still ends by itself, and no event says so.
        yield Requeue(
            min(state.damper.delays(now).values(), default=INTERVAL), RequeueReason.DAMPING
        )
    for refusal in state.refusals.values():
        if refusal.until > now:
            yield Requeue(refusal.until - now, RequeueReason.REFUSAL)
    # A deadline that has passed waits for a probe, whose report brings the node back here.
    if (left := (reviewed.desired.grace_deadline or 0) - cluster.cluster_time) > 0:
        yield Requeue(max(left, 0.1), RequeueReason.GRACE)


def _memberships(state: NodeState, desired: Desired, cluster: ClusterView) -> dict[str, bool]:
    if not cluster.groups:
        return {}
    facts, memberships = facts_for_rules(desired), {}
    for uid, rules in cluster.groups.items():
        if (belongs := is_member(rules, facts, cluster.engine)) is None:
            belongs = state.groups.get(uid)
        if belongs is not None:
            memberships[uid] = belongs
    return memberships


def _may_recur(reviewed: Review, previous: PreviousInputs) -> Collection[OutputKey]:
    """The writes that damping keeps track of. A relabel or a cold start would only fill it."""
    inputs = reviewed.desired.inputs
    if not reviewed.plan.changes:
        return writes_of(reviewed.plan)
    if previous.policy is not inputs.policy:
        return ()
    return reviewed.plan.changes if previous.facts is inputs.facts else reviewed.desired.owned.keys
