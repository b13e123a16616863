"""What must be left out of a node's plan for now, by the gate, flap damping and refusals."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from nodefacts_core.base.errors import Problem, Topic
from nodefacts_core.gate.causes import Causes
from nodefacts_core.gate.review import Readings, with_lost
from nodefacts_core.node.outputs import Kind, OutputKey
from nodefacts_core.planning.desired import Desired
from nodefacts_core.planning.plan import Deferral, DeferredBy, Plan, held_keys, plan
from nodefacts_core.reconcile.cluster import ClusterView
from nodefacts_core.reconcile.damping import Unrest, writes_of
from nodefacts_core.reconcile.state import NodeState

IF_INTENDED = "if that is intended, run `nodefacts approve`"


class Review(NamedTuple):
    """What the master makes of a node that has reported. `explain` prints it."""

    state: NodeState
    desired: Desired
    # It leaves the deferred keys as they are.
    plan: Plan
    deferrals: Sequence[Deferral] = ()
    # What the deferrals add to the problems of `desired`, and to the contests of `plan`.
    more_problems: Sequence[Problem] = ()
    more_contests: Sequence[Problem] = ()

    @property
    def problems(self) -> tuple[Problem, ...]:
        return *self.desired.problems, *self.more_problems

    @property
    def contested(self) -> tuple[Problem, ...]:
        return *self.more_contests, *self.plan.contested

    @property
    def held(self) -> frozenset[OutputKey]:
        return held_keys(self.desired, self.deferrals)


def review(state: NodeState, full_plan: Plan, causes: Causes, cluster: ClusterView) -> Review:
    """The gate, damping and refusals each see the plan without what is deferred already."""
    so_far = _by_gate(Review(state, causes.desired, full_plan), causes, cluster)
    if state.damper.keys:
        so_far = _by_damping(so_far, cluster.now)
    if state.refusals:
        so_far = _by_refusals(so_far, cluster.now)
    return so_far._replace(plan=with_lost(so_far.plan, so_far.state.gate, so_far.desired.inputs))


def describe(key: OutputKey, desired: Desired) -> str:
    """A change that the brake holds, in words."""
    if key.kind is Kind.TAINT:
        return f"adding the taint {key.name}"
    if key.kind is Kind.CONDITION:
        return f"turning the condition {key.name} False"
    if (output := desired.outputs.get(key)) and not output.is_kept:
        return f"changing the label {key.name} to {output.value}"
    return f"removing the label {key.name}"


def _by_gate(so_far: Review, causes: Causes, cluster: ClusterView) -> Review:
    state, desired, report = so_far.state, so_far.desired, so_far.state.report
    # A node whose facts are still to come is no evidence that a loss is rare.
    if not (desired.awaits_template or desired.inputs.facts.awaits_a_reading):
        state = state._replace(planned_under=cluster.policy)
    read = Readings(report.read_at if report else math.inf, cluster.rules_listed_at)
    count = partial(cluster.loss_count, desired.node.name, state)
    gate = state.gate.reviewed(so_far.plan, causes, count, read, cluster.now)
    deferrals = list(gate.deferrals(cluster.now))
    problems = [
        Problem(Topic.BRAKE, f"{describe(one.key, desired)} is held; {IF_INTENDED}")
        for one in deferrals
        if one.by is DeferredBy.BRAKE
    ]
    return _deferring(so_far, state._replace(gate=gate), deferrals, problems)


def _by_damping(so_far: Review, now: float) -> Review:
    damper = so_far.state.damper.wanting(writes_of(so_far.plan), now)
    delays, deferrals, problems, contests = damper.delays(now), [], [], []
    for key, unrest in damper.restless(now).items():
        why = damper.why(key, unrest)
        if unrest is Unrest.CONTESTED:
            contests.append(Problem(key.name, f"contested: {why}"))
        else:
            problems.append(Problem(key.name, why))
        if key in delays:
            deferrals.append(Deferral(key, DeferredBy.DAMPING, why))
    so_far = so_far._replace(more_contests=contests)
    return _deferring(so_far, so_far.state._replace(damper=damper), deferrals, problems)


def _by_refusals(so_far: Review, now: float) -> Review:
    changes, deferrals = so_far.plan.changes, []
    still_wanted = {
        key: refusal
        for key, refusal in sorted(so_far.state.refusals.items())
        if key in changes and changes[key] == refusal.value
    }
    for key, refusal in still_wanted.items():
        if refusal.until > now:
            why = f"the {key.kind.noun} is refused and will be tried again: {refusal.message}"
            deferrals.append(Deferral(key, DeferredBy.REFUSAL, why))
    problems = [Problem(one.key.name, one.why) for one in deferrals]
    return _deferring(so_far, so_far.state._replace(refusals=still_wanted), deferrals, problems)


def _deferring(
    so_far: Review, state: NodeState, more: Sequence[Deferral], problems: Sequence[Problem]
) -> Review:
    deferrals = (*so_far.deferrals, *more)
    return so_far._replace(
        state=state,
        plan=plan(so_far.desired, deferrals) if more else so_far.plan,
        deferrals=deferrals,
        more_problems=(*so_far.more_problems, *problems),
    )
