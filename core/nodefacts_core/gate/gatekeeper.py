"""What the gate must remember between passes: since when each loss is wanted, and on which nodes.

Waits are kept in memory alone. A new master starts them again, so waiting needs no write.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

from nodefacts_core.base.text import written_duration
from nodefacts_core.config.cluster import Config
from nodefacts_core.gate.baselines import Baseline, NodeBaselines
from nodefacts_core.gate.brake import Brake, apply_hold
from nodefacts_core.gate.causes import Causes
from nodefacts_core.gate.decision import Action, Cause, Fleet, GateStep, Loss, decide, wait_for
from nodefacts_core.gate.losses import losses_in
from nodefacts_core.node.desired import Desired
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import OutputKey
from nodefacts_core.node.ownership import APPROVED, awaiting_approval, read_lost, read_risks
from nodefacts_core.node.protection import Protection
from nodefacts_core.planning.plan import Plan


@dataclass(frozen=True, slots=True)
class Moment:
    # This process's steady clock, by which all waits are timed.
    now: float
    # The API server's time in Unix seconds, which is what a Node's records hold.
    cluster_time: float
    # When the node's facts, and the policy, were last read, by the steady clock.
    facts_read: float = math.inf
    policy_read: float = math.inf


@dataclass(frozen=True, slots=True)
class Census:
    """The cluster's nodes, as far as the brake can count them now."""

    # Gives those that have an agent, or should have.
    nodes: Callable[[], Mapping[str, LabelledNode]]
    # The nodes that have been planned under the present policy.
    planned: Collection[str]
    # False while more of them are expected soon.
    is_complete: bool = True


@dataclass(frozen=True, slots=True)
class Pending:
    """A loss that is wanted, and has not been written."""

    loss: Loss
    step: GateStep
    since: float
    # When its wait ends.
    due: float

    @property
    def is_waiting(self) -> bool:
        return self.step in (GateStep.SETTLE, GateStep.CONFIRM, GateStep.SURVEY)

    def why(self) -> str:
        if self.loss.action is Action.FAIL:
            return "a fault turns it False"
        cause = "policy takes it" if self.loss.cause is Cause.POLICY else "its facts are gone"
        return ", and ".join(filter(None, (cause, self.loss.protected_by)))

    def how_long(self, now: float) -> str:
        if self.step is GateStep.SURVEY:
            return "until the brake has counted every node"
        if now < self.due:
            return f"{written_duration(self.due - now)} more (brake.{self.step})"
        if self.loss.cause is Cause.FACTS:
            return "for the node's agent to report again"
        return "for the rules to be listed again"


class Gatekeeper:
    """For one master's term as the leader."""

    def __init__(self) -> None:
        self.brake = Brake()
        self.pending: dict[str, dict[OutputKey, Pending]] = {}
        self._baselines: defaultdict[str, NodeBaselines] = defaultdict(NodeBaselines)

    def recall(self, node: LabelledNode, moment: Moment) -> None:
        """Take in what earlier masters have recorded on a Node."""
        self.brake.set_holds(node.name, awaiting_approval(node))
        for key, stamp in read_lost(node.annotations).items():
            age = max(moment.cluster_time - stamp, 0)
            self.brake.record(key, node.name, moment.now - age)

    def forget(self, name: str) -> None:
        self.pending.pop(name, None)
        self._baselines.pop(name, None)

    def restart_waits(self, name: str, now: float) -> None:
        """For a node whose readings have not all been looked at: one may have been against."""
        for key, pending in self.pending.get(name, {}).items():
            if pending.loss.cause is Cause.FACTS and pending.is_waiting:
                self.pending[name][key] = replace(pending, since=now)

    def written(self, plan: Plan) -> None:
        found = self.pending.get(plan.node.name, {})
        for key in found.keys() & plan.changes.keys():
            del found[key]
            self._baselines[plan.node.name].written(key)

    def review(self, plan: Plan, causes: Causes, census: Census, moment: Moment) -> bool:
        """Ask the gate about each loss of a plan, and mark in `causes.wanted` what must not go.

        True if the node must be planned again for that.
        """
        wanted, config, name = causes.wanted, causes.policy.config, plan.node.name
        found = self._find(plan, causes, moment.now)
        self.pending.pop(name, None)
        if found:
            self.pending[name] = found
        present = Baseline(causes.policy, causes.report.attributes("local.origin"))
        self._baselines[name].advance(wanted, found.keys(), present)
        for key, pending in found.items():
            loss = pending.loss
            read_at = moment.facts_read if loss.cause is Cause.FACTS else moment.policy_read
            seen_for = max(min(read_at, moment.now) - pending.since, 0)
            fleet = partial(self._count, key, census, config, moment.now)
            found[key] = replace(pending, step=decide(loss, seen_for, fleet, config))
            if found[key].step is GateStep.PASS and loss.ends_pods and not loss.approved:
                self.brake.record(key, name, moment.now)
                wanted.counted[key] = math.ceil(moment.cluster_time)
        wanted.counted_since = moment.cluster_time - config.brake_window
        self.apply(wanted, found.keys(), moment.now)
        self.brake.set_holds(name, {key for key in wanted.braked if not _is_approved(key, wanted)})
        return bool(found)

    def apply(self, wanted: Desired, keys: Collection[OutputKey], now: float) -> None:
        """Leave out those changes of the given keys that the last review did not let pass."""
        held = []
        for key, pending in self.pending.get(wanted.node.name, {}).items():
            if key in keys and pending.step is GateStep.BRAKE:
                held.append(key)
            elif key in keys and pending.is_waiting:
                wanted.defer(key, f"it waits {pending.how_long(now)}: {pending.why()}")
        apply_hold(wanted, held, announce=held)

    def _find(self, plan: Plan, causes: Causes, now: float) -> dict[OutputKey, Pending]:
        name, wanted, config = plan.node.name, causes.wanted, causes.policy.config
        before, baselines = self.pending.get(name, {}), self._baselines[name]
        losses = losses_in(
            plan,
            wanted,
            causes.report,
            wanted.protection or Protection(config.protected_labels),
            cause_of=lambda key: causes.of(key, baselines.of(key, wanted).policy),
            earlier_places=lambda key: baselines.of(key, wanted).places,
        )
        found = {}
        for loss in losses:
            since = now
            known = before.get(loss.key)
            if known and (known.loss.action, known.loss.cause) == (loss.action, loss.cause):
                since = known.since
            step, seconds = wait_for(loss, config)
            found[loss.key] = Pending(loss, step, since, since + seconds)
        return found

    def _count(self, key: OutputKey, census: Census, config: Config, now: float) -> Fleet:
        if key in self.brake.holding():
            return Fleet(holding=True)
        if not census.is_complete:
            return Fleet(surveyed=False)
        losses = {
            name: found[key].loss
            for name, found in self.pending.items()
            if key in found and not found[key].loss.approved
        }
        by_policy = {name for name, loss in losses.items() if loss.cause is Cause.POLICY}
        nodes = census.nodes()
        unplanned = nodes.keys() - census.planned
        return self.brake.count(key, losses.keys(), nodes, config, now, by_policy, unplanned)


def _is_approved(key: OutputKey, wanted: Desired) -> bool:
    return key in read_risks(wanted.node.annotations, APPROVED)
