"""All that the master decides for one node. The reconciler reads, takes this step, and writes."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from nodefacts_core.facts.jobs import Occasion, Received, Sighting
from nodefacts_core.facts.report import Report
from nodefacts_core.facts.urgency import Urgency
from nodefacts_core.gate.causes import Causes
from nodefacts_core.gate.decision import Cause, Stage
from nodefacts_core.health.record import Stored
from nodefacts_core.health.verdicts import Health
from nodefacts_core.node.history import ValueChange, Why
from nodefacts_core.node.label_changes import LabelChange
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import OutputKey
from nodefacts_core.node.ownership import APPROVED, HEALTH_RECORD, has_our_keys, read_risks
from nodefacts_core.node.room import fitted
from nodefacts_core.planning.derive import facts_for_rules
from nodefacts_core.planning.desired import Desired
from nodefacts_core.planning.plan import Plan
from nodefacts_core.reconcile import notices
from nodefacts_core.reconcile.cluster import ClusterView
from nodefacts_core.reconcile.damping import INTERVAL, writes_of
from nodefacts_core.reconcile.effects import (
    Awaited,
    Counted,
    Effect,
    ForJobs,
    Holds,
    LogLevel,
    LogLine,
    Requeue,
    RequeueReason,
    ValuesTaken,
)
from nodefacts_core.reconcile.history import changes_by_cause, labels_taken, with_history
from nodefacts_core.reconcile.restoring import restoring_plan
from nodefacts_core.reconcile.review import IF_INTENDED, Review, describe, review
from nodefacts_core.reconcile.silence import silent_plan
from nodefacts_core.reconcile.state import UNHEARD, NodeState, PreviousInputs
from nodefacts_core.rules.groups import is_member

# How long a node's other changes wait for a template, so that all can go in one patch.
TEMPLATE_PATIENCE = 2.0
# A node's first labels wait longer, since templates are slow while a whole fleet connects.
_FIRST_TEMPLATE_PATIENCE = 15.0
# An agent that does not answer a request for a fresh report is asked again after this long.
_ASK_AGAIN = 10
# Health's waits end by the API server's clock, and timers run by the steady one.
_CLOCK_SLACK = 0.05


class Step(NamedTuple):
    state: NodeState
    # What to write, and then to pass to `written`. It is None in a dry run, and while a node waits.
    plan: Plan | None = None
    effects: Sequence[Effect] = ()
    requeue: Requeue | None = None
    # How the plan came about, if it did from a report.
    review: Review | None = None
    # The values that the plan takes off the Node's labels.
    takes: Sequence[LabelChange] = ()

    @property
    def urgency_once_written(self) -> Urgency | None:
        """How soon a new leader then needs the agent. None means that the report is still news."""
        if self.plan is None or self.review is None:
            return None
        desired = self.review.desired
        if self.requeue or self.state.gate.waiting or desired.awaits_template:
            return None
        # People and controllers are at work on a failing node, and none should wait for its turn.
        verdicts = (desired.health.gpu, desired.health.rdma)
        return Urgency.FACTS if any(one and one.failures for one in verdicts) else Urgency.QUIET


def step(state: NodeState, node: LabelledNode, cluster: ClusterView) -> Step:
    if state.report is None:
        return _without_report(state, node, cluster)
    # One patch does for the position and all else.
    if node.name in cluster.locating and not _cannot_wait(state, node):
        return Step(state)
    # This is `derive` and then `plan`, or the result that a like node has had from them.
    desired, full_plan = cluster.planned(cluster.inputs(node, state, state.report))
    state, for_template = _await_template(state, desired, cluster)
    if for_template:
        return Step(state, requeue=for_template)

    causes = Causes(desired)
    reviewed = review(state, full_plan, causes, cluster)
    state, effects = notices.findings(reviewed)
    effects += _for_brake(reviewed, cluster)
    requests = set(_requests(state, cluster.now))
    if _is_health_due(state, desired.health, cluster):
        requests.add(Awaited.FRESH_REPORT)
    if Awaited.FRESH_REPORT in requests:
        state = state._replace(agent_asked_at=cluster.now)
    effects += requests
    state = state._replace(groups=_memberships(state, desired, cluster))
    requeue = min(_requeues(reviewed, cluster), default=None)

    if not cluster.is_dry_run:
        if desired.health.has_new_state_fault:
            effects.append(ForJobs.ASK_THE_KUBELET)
        grouped = changes_by_cause(reviewed.plan, causes, state)
        plan = with_history(reviewed.plan, desired, grouped)
        takes = labels_taken(node.name, desired.inputs.cluster_time, grouped)
        return Step(state, plan, effects, requeue, reviewed, takes)
    if hash(line := notices.of_dry_run(reviewed)) != state.dry_run_logged:
        effects.append(LogLine(LogLevel.INFO, line))
    unwritten = len(reviewed.plan.changes)
    state = state._replace(
        hand_edits=(), has_health_news=False, unwritten=unwritten, dry_run_logged=hash(line)
    )
    state = state._replace(remembered=_remembered(state, desired.health, is_stored=False))
    return Step(state, None, effects, requeue, reviewed)


def written(state: NodeState, taken: Step, now: float) -> tuple[NodeState, list[Effect]]:
    """The API server has accepted the step's plan. `state` may have had news since that step."""
    effects: list[Effect] = [ValuesTaken(taken.takes)] if taken.takes else []
    if (reviewed := taken.review) is None:
        if taken.plan and (reverted := taken.state.hand_edits):
            effects.append(notices.of_repair(taken.plan.node, sorted(reverted)))
            state = state._replace(damper=state.damper.written(taken.plan.changes, reverted, now))
        return state._replace(write_error="", hand_edits=()), effects
    plan, inputs, previous = reviewed.plan, reviewed.desired.inputs, state.previous
    if not reviewed.desired.awaits_template:
        previous = PreviousInputs(inputs.policy, inputs.facts)
    after = state._replace(
        previous=previous,
        has_health_news=state.has_health_news and state.has_reported_since(taken.state),
        gate=state.gate.written(plan),
        damper=state.damper.written(writes_of(plan), _may_recur(reviewed, state.previous), now),
        hand_edits=(),
        write_error="",
        unwritten=0,
        remembered=_remembered(state, reviewed.desired.health, _has_room_for_health(plan)),
        sighted=_sighted(state, taken.state.report, int(inputs.cluster_time)),
    )
    effects += notices.of_write(reviewed, state)
    if after.sighted or reviewed.desired.health.faults:
        effects.append(ForJobs.TELL)
    return after, effects


def _sighted(state: NodeState, report: Report | None, now: int) -> Mapping[Sighting, Received]:
    if not (report and report.jobs and report.jobs.sightings):
        return UNHEARD.sighted
    told = (one for one in report.jobs.sightings if one.occasion is not Occasion.QUESTION)
    received = Received(now, is_inherited=state.previous.policy is None)
    return {one: state.sighted.get(one, received) for one in told}


def _without_report(state: NodeState, node: LabelledNode, cluster: ClusterView) -> Step:
    if cluster.is_dry_run:
        return Step(state)
    earlier = cluster.earlier_node(node.name)
    if not state.is_silent:
        return _restoring(state, earlier, node, cluster) if earlier else Step(state)
    state = state._replace(hand_edits=())
    plan = silent_plan(node, cluster.cluster_time)
    changes = {key: ValueChange(node.value(key), value) for key, value in plan.changes.items()}
    takes = labels_taken(node.name, cluster.cluster_time, {(Why.SILENCE, ""): changes})
    return Step(state, plan, takes=takes)


def _restoring(
    state: NodeState, earlier: LabelledNode, node: LabelledNode, cluster: ClusterView
) -> Step:
    plan = restoring_plan(earlier, node, cluster.cluster_time)
    damper = state.damper.wanting(plan.changes, cluster.now)
    state = state._replace(
        damper=damper, hand_edits=plan.changes if earlier.uid == node.uid else ()
    )
    if delays := damper.delays(cluster.now):
        return Step(state, requeue=Requeue(max(delays.values()), RequeueReason.DAMPING))
    return Step(state, plan)


def _cannot_wait(state: NodeState, node: LabelledNode) -> bool:
    """Neither a repair nor a labelled node's health waits for a template or a position."""
    if state.hand_edits:
        return True
    return state.has_health_news and has_our_keys(node)


def _remembered(state: NodeState, health: Health, is_stored: bool) -> Stored | None:
    """Waits and faults must go on where the record cannot be written, as in a dry run."""
    if health.awaits_identity:
        return state.remembered
    return None if is_stored else health.stored


def _has_room_for_health(plan: Plan) -> bool:
    if HEALTH_RECORD not in plan.records:
        return True
    return HEALTH_RECORD in fitted(dict(plan.records), plan.node.annotations)


def _is_health_due(state: NodeState, health: Health, cluster: ClusterView) -> bool:
    """Whether a wait of health lacks only a fresh reading, for which the agent can be asked."""
    if health.due is None or state.is_silent or (late := cluster.cluster_time - health.due) < 0:
        return False
    return cluster.now - state.agent_asked_at > min(late, _ASK_AGAIN)


def _await_template(
    state: NodeState, desired: Desired, cluster: ClusterView
) -> tuple[NodeState, Requeue | None]:
    if not desired.awaits_template:
        return state._replace(template_awaited_since=None), None
    if _cannot_wait(state, desired.node):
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
    health = reviewed.desired.health
    if health.due is not None and not state.is_silent:
        left = health.due - cluster.cluster_time
        yield Requeue(left + _CLOCK_SLACK if left > 0 else _ASK_AGAIN, RequeueReason.HEALTH)
    if health.pause_ends is not None:
        left = max(health.pause_ends - cluster.cluster_time, 0)
        yield Requeue(left + _CLOCK_SLACK, RequeueReason.HEALTH)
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
