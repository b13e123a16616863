"""The readings of the whole cluster that losses wait for: the brake's count, and the rules."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from nodefacts_core.gate.decision import Cause, Stage
from nodefacts_core.gate.review import Pending
from nodefacts_master.reconcile.fleet import Fleet

# The brake waits for every node to be planned, until none has been for this long. With a new leader
# that time starts only when every agent has had its turn.
_COUNT_PATIENCE = 30
_LOOK_AGAIN = 0.1
_LIST_AGAIN = 0.5


class ClusterReadings:
    def __init__(self, fleet: Fleet, plan_again: Callable[[str], None]) -> None:
        self._fleet, self._plan_again = fleet, plan_again
        self.count_wanted, self.rules_wanted = asyncio.Event(), asyncio.Event()
        self.begin_term()

    def begin_term(self) -> None:
        self.is_count_complete = False
        self.rules_listed_at = time.monotonic()
        # No agent is given up on before it has had its turn.
        self._last_arrival = max(time.monotonic(), self._fleet.all_back_at)
        # The nodes whose agents have yet to give this leader all their facts.
        self._on_their_way = set(self._fleet.nodes)

    def reported(self, name: str) -> None:
        if name in self._on_their_way and self._has_reported_in_full(name):
            self._on_their_way.remove(name)
            self._last_arrival = max(time.monotonic(), self._last_arrival)

    async def complete_counts(self) -> None:
        while True:
            await self.count_wanted.wait()
            unplanned, progress_at = self._unplanned(), time.monotonic()
            while self._is_patient(progress_at) and self._expects_any(unplanned):
                await asyncio.sleep(_LOOK_AGAIN)
                before, unplanned = unplanned, self._unplanned()
                if before - unplanned:
                    progress_at = time.monotonic()
            self.is_count_complete = True
            self.count_wanted.clear()
            self._wake(lambda pending: pending.stage is Stage.COUNT)

    async def list_rules(self, has_current_rules: Callable[[], Awaitable[bool]]) -> None:
        while True:
            await self.rules_wanted.wait()
            started = time.monotonic()
            if await has_current_rules():
                self.rules_listed_at = started
                self.rules_wanted.clear()
                self._wake(_awaits_the_rules)
            await asyncio.sleep(_LIST_AGAIN)

    def _is_patient(self, progress_at: float) -> bool:
        return time.monotonic() < max(progress_at, self._fleet.all_back_at) + _COUNT_PATIENCE

    def _wake(self, has_waited: Callable[[Pending], bool]) -> None:
        for name, state in self._fleet.states.items():
            if any(map(has_waited, state.gate.waiting)):
                self._plan_again(name)

    def _unplanned(self) -> set[str]:
        fleet, policy = self._fleet, self._fleet.policy_store.policy
        return {name for name in fleet.nodes if fleet.state(name).planned_under is not policy}

    def _expects_any(self, unplanned: set[str]) -> bool:
        if time.monotonic() > self._last_arrival + _COUNT_PATIENCE:
            self._on_their_way.clear()
        return any(
            (name in self._on_their_way and self._fleet.is_in_scope(self._fleet.nodes[name]))
            or self._has_reported_in_full(name)
            for name in unplanned
        )

    def _has_reported_in_full(self, name: str) -> bool:
        report = self._fleet.state(name).report
        return report is not None and not report.facts.awaits_a_reading


def _awaits_the_rules(pending: Pending) -> bool:
    is_due = pending.stage is not Stage.COUNT and pending.due <= time.monotonic()
    return is_due and pending.loss.cause is Cause.POLICY
