"""What the leader knows of one node alone, beside the Node itself, and how news changes that."""

import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

from nodefacts_core.base.errors import Problem
from nodefacts_core.facts.jobs import Received, Sighting
from nodefacts_core.facts.model import Facts
from nodefacts_core.facts.report import Report
from nodefacts_core.facts.urgency import changes_health
from nodefacts_core.gate.review import GateState
from nodefacts_core.health.record import Stored
from nodefacts_core.health.verdicts import Health
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import OutputKey
from nodefacts_core.node.ownership import read_ownership, stored_health
from nodefacts_core.planning.plan import Plan
from nodefacts_core.planning.policy import Policy
from nodefacts_core.reconcile.damping import AT_REST, Damper

# The seconds until a key that the API server has refused is tried again. They double each time.
_FIRST_RETRY, _LAST_RETRY = 5.0, 60.0


class PreviousInputs(NamedTuple):
    """What the Node was last brought in line with. Both are None until this leader has."""

    policy: Policy | None = None
    facts: Facts | None = None


class Refusal(NamedTuple):
    value: str | None
    message: str
    pause: float
    until: float


class NodeState(NamedTuple):
    """It lasts for one term, or until the Node goes. All times are by the steady clock."""

    # What the agent has said.
    report: Report | None = None
    # What health is judged by has changed, and no step has brought that to the Node yet.
    has_health_news: bool = False
    # The seconds for which nobody has looked at the node, although this master could have been
    # told. After `health.silence` the node is silent.
    quiet_for: float | None = None
    is_silent: bool = False

    # What the next step needs to know of the earlier ones.
    previous: PreviousInputs = PreviousInputs()
    # The brake counts the node only if this is the present policy.
    planned_under: Policy | None = None
    gate: GateState = GateState()
    agent_asked_at: float = -math.inf
    damper: Damper = AT_REST
    refusals: Mapping[OutputKey, Refusal] = {}
    # Our keys that someone else has changed, until they are put back.
    hand_edits: Collection[OutputKey] = ()
    template_awaited_since: float | None = None
    # A record of health that is not on the Node: the Node was made again, someone has removed the
    # annotation, or it cannot be written.
    remembered: Stored | None = None
    # The first step that had each sighting. One that is older than a fault is not of that fault.
    sighted: Mapping[Sighting, Received] = {}

    # What the last step has found, for commands, groups and metrics.
    health: Health | None = None
    problems: tuple[Problem, ...] = ()
    # The next patch mends this problem, but a person should still get to see it.
    ownership_problem: Problem | None = None
    contested: tuple[str, ...] = ()
    write_error: str = ""
    # Whether the node belongs to each NodeFeatureGroup, by its UID. With no entry, nothing moves.
    groups: Mapping[str, bool] = {}
    # In a dry run: how many changes a real one would make, and a hash of the last line logged.
    unwritten: int = 0
    dry_run_logged: int = 0

    @property
    def is_urgent(self) -> bool:
        """Whether its next step may bring a fault, or a repair, to the Node."""
        return self.has_health_news or any(one.loss.by_health for one in self.gate.waiting)

    def reported(self, report: Report, is_said_to_be_urgent: bool = False) -> "NodeState":
        """Only the agent knows what has changed since an earlier leader wrote the Node."""
        before = self.report.facts if self.report else None
        is_news = self.has_health_news or is_said_to_be_urgent
        state = self._replace(
            report=report,
            has_health_news=is_news or changes_health(before, report.facts),
            gate=self.gate.reported(report.received),
        )
        # An agent that keeps dying before its first probe has ended looks at nothing.
        return state if report.facts["gpu.device"].is_awaited else state.looked_at()

    def has_reported_since(self, earlier: "NodeState") -> bool:
        """Whether a report has come since the earlier state. A heartbeat is none."""
        return (self.report and self.report.facts) is not (earlier.report and earlier.report.facts)

    def heard(self, now: float) -> "NodeState":
        return self._replace(report=self.report and self.report._replace(heard=now))

    def looked_at(self) -> "NodeState":
        return self._replace(quiet_for=None, is_silent=False)

    def quiet(self, seconds: float, patience: float) -> "NodeState":
        """Nobody looks at the node. The seconds since the last call count if that held then too."""
        total = 0 if self.quiet_for is None else self.quiet_for + seconds
        return self._replace(quiet_for=total, is_silent=self.is_silent or total >= patience)

    def edited(self, before: LabelledNode, after: LabelledNode) -> "NodeState":
        """Someone else has written the Node."""
        owned = read_ownership(before.annotations).keys
        changed = (key for key in owned if before.value(key) != after.value(key))
        state = self._replace(hand_edits=frozenset((*self.hand_edits, *changed)))
        had, has = stored_health(before.annotations), stored_health(after.annotations)
        if had == has:
            return state
        # An edit of the record, as by `accept`, is a person's word. Its removal is put back.
        return state._replace(remembered=had if had.health and not has.health else None)

    def contested_by(self, writers: Mapping[OutputKey, str], now: float) -> "NodeState":
        return self._replace(damper=self.damper._replace(writers=writers, writers_read_at=now))

    def refused(self, plan: Plan, messages: Mapping[OutputKey, str], now: float) -> "NodeState":
        """The API server has refused these keys of a plan."""
        refusals = dict(self.refusals)
        for key, message in messages.items():
            pause = min(2 * refusals[key].pause, _LAST_RETRY) if key in refusals else _FIRST_RETRY
            refusals[key] = Refusal(plan.changes[key], message, pause, now + pause)
        return self._replace(refusals=refusals)


# The state of a node of which nothing is known yet.
UNHEARD = NodeState()
