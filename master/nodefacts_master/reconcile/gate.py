"""The gate in the running master: it gets the readings that the gate asks for, and wakes nodes.

A wait ends with a second reading. For facts that is a new report, and for policy a fresh list of
the rules. So neither an agent that has died nor a watch that has can take a label away.
"""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from nodefacts_core.gate.brake import IF_INTENDED, Brake
from nodefacts_core.gate.decision import Cause, GateStep, describe_loss
from nodefacts_core.gate.gatekeeper import Census, Gatekeeper, Moment, Pending
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.ownership import awaiting_approval
from nodefacts_master.reconcile.planner import Draft, Planner

log = logging.getLogger(__name__)

# The brake waits for every node to be planned, until none has been for this long. A new leader's
# agents may take minutes to arrive, but they keep coming.
_SURVEY_PATIENCE = 30
_LOOK_AGAIN = 0.1
_LIST_AGAIN = 0.5
_ASK_AGAIN = 10
# Reports that go unplanned for longer than this may have hidden a break in a loss.
_BLIND_SECONDS = 1


async def _always() -> bool:
    return True


@dataclass(frozen=True, slots=True)
class Probes:
    """What the gate needs of the rest of the master."""

    plan_again: Callable[[str], None] = lambda _: None
    ask_agent: Callable[[str], None] = lambda _: None
    has_current_rules: Callable[[], Awaitable[bool]] = _always


@dataclass(slots=True)
class _Unplanned:
    since: float
    reports: int = 1


class GateController:
    def __init__(self, planner: Planner, probes: Probes | None = None) -> None:
        self._planner, self._probes = planner, probes or Probes()
        self._survey_due, self._list_due = asyncio.Event(), asyncio.Event()
        self._awaiting_survey: set[str] = set()
        self._awaiting_list: set[str] = set()
        self._asked_at: dict[str, float] = {}
        self._unplanned_reports: dict[str, _Unplanned] = {}
        self._planned: set[str] = set()
        self.begin_term()

    @property
    def brake(self) -> Brake:
        return self.gatekeeper.brake

    def begin_term(self) -> None:
        self.gatekeeper = Gatekeeper()
        self._last_arrival = self._rules_listed_at = time.monotonic()
        # The nodes whose agents have yet to give this leader all their facts.
        self._on_their_way = set(self._planner.cache.nodes)
        self.policy_changed()
        moment = Moment(time.monotonic(), self._planner.cluster_time())
        for node in self._planner.cache.nodes.values():
            self.gatekeeper.recall(node, moment)

    def policy_changed(self) -> None:
        self._planned.clear()
        self._is_surveyed = False
        self.brake.forget_before(time.monotonic() - self._planner.policy_store.config.brake_window)

    def node_changed(self, before: LabelledNode | None, after: LabelledNode | None) -> None:
        if before and not after:
            self.brake.set_holds(before.name, ())
        elif after and (before is None or awaiting_approval(before) != awaiting_approval(after)):
            self.brake.set_holds(after.name, awaiting_approval(after))

    def reported(self, name: str) -> None:
        if name in self._on_their_way and self._has_reported_in_full(name):
            self._on_their_way.remove(name)
            self._last_arrival = time.monotonic()
        if name in self._unplanned_reports:
            self._unplanned_reports[name].reports += 1
        elif name in self.gatekeeper.pending:
            self._unplanned_reports[name] = _Unplanned(time.monotonic())

    def forget(self, name: str) -> None:
        self.gatekeeper.forget(name)
        self._planned.discard(name)
        self._asked_at.pop(name, None)
        self._unplanned_reports.pop(name, None)

    def waiting(self, name: str) -> list[Pending]:
        return [one for one in self.gatekeeper.pending.get(name, {}).values() if one.is_waiting]

    def review(self, draft: Draft) -> float | None:
        """Leave out of the draft what the gate stops. Returns when to look again, if ever."""
        planner, name, now = self._planner, draft.plan.node.name, time.monotonic()
        missed = self._unplanned_reports.pop(name, None)
        if missed and missed.reports > 1 and now - missed.since > _BLIND_SECONDS:
            self.gatekeeper.restart_waits(name, now)
        # A node whose facts are still to come is no evidence that a loss is rare.
        if not (draft.awaits_template or draft.report.awaits_a_reading):
            self._planned.add(name)
        report = planner.store.reports[name]
        # A caller that sends one report and hangs up cannot be asked again, so its word stands.
        facts_read = report.received if report.agent_version else math.inf
        moment = Moment(now, planner.cluster_time(), facts_read, self._rules_listed_at)
        census = Census(planner.nodes_in_scope, self._planned, self._is_surveyed)
        was_holding = set(self.brake.holding())
        if not self.gatekeeper.review(draft.plan, planner.causes(draft), census, moment):
            return None
        draft.replan()
        for key, pending in self.gatekeeper.pending[name].items():
            if pending.step is GateStep.BRAKE and key not in was_holding:
                change = describe_loss(pending.loss)
                log.warning("the brake holds %s, first on node %s; %s", change, name, IF_INTENDED)
        delays = [self._hasten(name, pending, now) for pending in self.waiting(name)]
        return min((delay for delay in delays if delay is not None), default=None)

    def preview(self, draft: Draft) -> None:
        """Show in the draft what waits or is held already, deciding nothing."""
        self.gatekeeper.apply(draft.wanted, draft.plan.changes, time.monotonic())
        draft.replan()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._survey())
            tasks.create_task(self._list_rules())

    def _hasten(self, name: str, pending: Pending, now: float) -> float | None:
        """Set in motion what a loss waits for. Returns the seconds to wait, if time is all."""
        if pending.step is GateStep.SURVEY:
            self._awaiting_survey.add(name)
            self._survey_due.set()
            return None
        if now < pending.due:
            return pending.due - now
        if pending.loss.cause is Cause.POLICY:
            self._awaiting_list.add(name)
            self._list_due.set()
            return None
        asked_at = self._asked_at.get(name, -math.inf)
        if asked_at < pending.due or now >= asked_at + _ASK_AGAIN:
            self._asked_at[name] = now
            self._probes.ask_agent(name)
        return _ASK_AGAIN

    async def _survey(self) -> None:
        while True:
            await self._survey_due.wait()
            planned, deadline = len(self._planned), time.monotonic() + _SURVEY_PATIENCE
            while time.monotonic() < deadline and self._expects_more():
                await asyncio.sleep(_LOOK_AGAIN)
                if len(self._planned) != planned:
                    planned, deadline = len(self._planned), time.monotonic() + _SURVEY_PATIENCE
            self._is_surveyed = True
            self._survey_due.clear()
            self._wake(self._awaiting_survey)

    async def _list_rules(self) -> None:
        while True:
            await self._list_due.wait()
            started = time.monotonic()
            if await self._probes.has_current_rules():
                self._rules_listed_at = started
                self._list_due.clear()
                self._wake(self._awaiting_list)
            await asyncio.sleep(_LIST_AGAIN)

    def _wake(self, names: set[str]) -> None:
        while names:
            self._probes.plan_again(names.pop())

    def _has_reported_in_full(self, name: str) -> bool:
        report = self._planner.store.reports.get(name)
        return report is not None and not report.facts.awaits_a_reading

    def _expects_more(self) -> bool:
        if time.monotonic() > self._last_arrival + _SURVEY_PATIENCE:
            self._on_their_way.clear()
        planner = self._planner
        return any(
            (name in self._on_their_way and planner.is_in_scope(node))
            or self._has_reported_in_full(name)
            for name, node in planner.cache.nodes.items()
            if name not in self._planned
        )
