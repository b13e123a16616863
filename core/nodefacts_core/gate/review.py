"""What the gate remembers of one node between its steps, and what it makes of a plan.

Waits are kept in memory alone. A new master starts them again, so waiting needs no write.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from nodefacts_core.base.text import written_duration
from nodefacts_core.gate.causes import Causes
from nodefacts_core.gate.decision import Action, Cause, Loss, LossCount, Stage, decide, wait_for
from nodefacts_core.gate.losses import losses_in
from nodefacts_core.gate.revisions import Revisions
from nodefacts_core.node.outputs import Kind, OutputKey
from nodefacts_core.node.ownership import LOST, read_lost, write_lost
from nodefacts_core.planning.desired import Inputs
from nodefacts_core.planning.plan import Deferral, DeferredBy, Plan

# Reports that go unplanned for longer than this may have hidden a break in a loss.
_BLIND_SECONDS = 1


class Readings(NamedTuple):
    """When the node's facts, and the rules, were last read, by the steady clock."""

    facts: float
    policy: float


@dataclass(frozen=True, slots=True)
class Pending:
    """A loss that is wanted, and has not been written."""

    loss: Loss
    stage: Stage
    since: float
    # When its wait ends.
    due: float

    @property
    def is_waiting(self) -> bool:
        return self.stage in (Stage.SETTLE, Stage.CONFIRM, Stage.COUNT)

    def why(self) -> str:
        if self.loss.action is Action.FAIL:
            return "a fault turns the condition False"
        if self.loss.action is Action.DEGRADE:
            return "the node has less than `expect` states"
        if self.loss.by_health:
            return "a fault adds the taint"
        if self.loss.cause is Cause.POLICY:
            cause = "the configuration or a rule has changed"
        elif self.loss.key.kind is Kind.TAINT:
            cause = "the cause of the taint is gone"
        else:
            cause = "the facts that gave the key are gone"
        return ", and ".join(filter(None, (cause, self.loss.protected_by)))

    def how_long(self, now: float) -> str:
        if self.stage is Stage.COUNT:
            return "until the brake has counted every node"
        if now < self.due:
            return f"{written_duration(self.due - now)} more (brake.{self.stage})"
        if self.loss.cause is Cause.FACTS:
            return "for the node's agent to report again"
        return "for the rules to be listed again"


class GateState(NamedTuple):
    pending: Mapping[OutputKey, Pending] = {}
    revisions: Revisions = Revisions()
    # The reports that have come since the last step while a loss was pending, and the first's time.
    unplanned_reports: int = 0
    unplanned_since: float = 0

    @property
    def waiting(self) -> list[Pending]:
        return [one for one in self.pending.values() if one.is_waiting]

    @property
    def counted(self) -> list[OutputKey]:
        """The losses that pass now, and count in the brake's window."""
        passing = (one.loss for one in self.pending.values() if one.stage is Stage.PASS)
        return [loss.key for loss in passing if loss.ends_pods and not loss.approved]

    def deferrals(self, now: float) -> Iterator[Deferral]:
        for key, one in self.pending.items():
            if one.stage is Stage.BRAKE:
                yield Deferral(key, DeferredBy.BRAKE, "the brake holds the change")
            elif one.is_waiting:
                yield Deferral(
                    key, DeferredBy.GATE, f"the change waits {one.how_long(now)}: {one.why()}"
                )

    def reported(self, now: float) -> "GateState":
        if not self.pending:
            return self
        since = self.unplanned_since if self.unplanned_reports else now
        return self._replace(unplanned_reports=self.unplanned_reports + 1, unplanned_since=since)

    def reviewed(
        self,
        plan: Plan,
        causes: Causes,
        count: Callable[[Loss], LossCount],
        read: Readings,
        now: float,
    ) -> "GateState":
        """Decide each loss of a plan in which nothing is deferred."""
        desired, config, pending = causes.desired, causes.desired.inputs.policy.config, {}
        for loss in losses_in(
            plan,
            desired,
            cause_of=lambda key: causes.of(key, self.revisions.of(key, desired).policy),
            earlier_places=lambda key: self.revisions.of(key, desired).places,
        ):
            since = self._wanted_since(loss, now)
            read_at = read.facts if loss.cause is Cause.FACTS else read.policy
            seen_for = max(min(read_at, now) - since, 0)
            _, seconds = wait_for(loss, config)
            stage = decide(loss, seen_for, partial(count, loss), config)
            pending[loss.key] = Pending(loss, stage, since, since + seconds)
        return GateState(pending, self.revisions.advanced(desired, pending.keys()))

    def written(self, plan: Plan) -> "GateState":
        # A condition that the brake holds is written too, but only to say so.
        passed = {key for key, one in self.pending.items() if one.stage is Stage.PASS}
        if not (made := passed & plan.changes.keys()):
            return self
        left = {key: one for key, one in self.pending.items() if key not in made}
        return self._replace(pending=left, revisions=self.revisions.without(made))

    def _wanted_since(self, loss: Loss, now: float) -> float:
        known = self.pending.get(loss.key)
        if known is None or (known.loss.action, known.loss.cause) != (loss.action, loss.cause):
            return now
        # A wait starts again if some readings were not looked at, since one may have been against.
        was_blind = self.unplanned_reports > 1 and now - self.unplanned_since > _BLIND_SECONDS
        return now if was_blind and loss.cause is Cause.FACTS and known.is_waiting else known.since


def with_lost(plan: Plan, gate: GateState, inputs: Inputs) -> Plan:
    """Record the plan's counted losses on the Node, so that the window outlives this master."""
    annotations, now = plan.node.annotations, inputs.cluster_time
    # Old entries are dropped only along with some other change, since they are not worth a write.
    if not (gate.pending and plan.changes):
        return plan
    start = now - inputs.policy.config.brake_window
    lost = {key: at for key, at in read_lost(annotations).items() if at >= start}
    lost |= {key: math.ceil(now) for key in gate.counted if key in plan.changes}
    if (record := write_lost(lost)) == annotations.get(LOST):
        return plan
    return plan._replace(records={**plan.records, LOST: record})
