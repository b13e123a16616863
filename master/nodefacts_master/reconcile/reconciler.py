"""Bringing one Node in line with its report: read, step, write. All decisions are in `step`."""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from nodefacts_core.base.budgets import Budgets
from nodefacts_core.facts.urgency import Urgency
from nodefacts_core.node.ownership import has_our_keys
from nodefacts_core.planning.plan import Plan
from nodefacts_core.reconcile.effects import Requeue, RequeueReason
from nodefacts_core.reconcile.step import Step, step, written
from nodefacts_master.metrics import Metrics
from nodefacts_master.reconcile.effects import Effects
from nodefacts_master.reconcile.fleet import Fleet
from nodefacts_master.reconcile.planner import Planner
from nodefacts_master.reconcile.queue import LAST_RETRY, LAST_RETRY_FOR_HEALTH, WorkQueue
from nodefacts_master.reconcile.refusals import REFUSED, Refusals
from nodefacts_runtime.kube.cluster import ApiError, Cluster
from nodefacts_runtime.kube.nodes import other_writers, patch_node, read_node
from nodefacts_runtime.kube.patches import Patch, patches
from nodefacts_runtime.kube.term import Term

log = logging.getLogger(__name__)

# Seconds of processor time that planning one node may take: at once, and then in each second.
PLANNING_BURST, PLANNING_SHARE = 1.0, 0.05
_CHEAP_STEP = 0.01


@dataclass
class Reconciler:
    api: Cluster
    fleet: Fleet
    planner: Planner
    effects: Effects
    queue: WorkQueue
    metrics: Metrics
    term: Term
    # It gets each node whose last report is on its Node now.
    confirm: Callable[[str, Urgency], None]
    # The plans whose patches are under way, by node.
    writing: dict[str, Plan] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._refusals = Refusals(self.api)
        self._planning_time = Budgets(PLANNING_BURST, PLANNING_SHARE)

    async def __call__(self, name: str) -> None:
        try:
            try:
                requeue = await self._reconcile(name)
            except ApiError as error:
                await self._recover(name, error)
                return
        except Exception:
            # A defect that one node's facts bring out must not stop the other nodes.
            log.exception("node %s cannot be planned and stays as it is; please report this", name)
            self.queue.retry(name, at_least=60)
        else:
            self.queue.succeeded(name)
            if requeue:
                log.debug("node %s: next step in %.1fs, since %s", name, requeue.after, requeue.why)
                self.queue.add_after(name, requeue.after)

    async def _reconcile(self, name: str) -> Requeue | None:
        await self._find_writers(name)
        node, state = self.fleet.nodes.get(name), self.fleet.states.get(name)
        if node is None or state is None:
            return None
        # A node whose facts are costly to plan is planned less often, so others do not wait.
        if (debt := -self._planning_time.left(name, time.monotonic())) > 0:
            return Requeue(debt / PLANNING_SHARE, RequeueReason.PLANNING_BUDGET)

        started = time.thread_time()
        taken = step(state, node, self.planner.view_for(name))
        if (spent := time.thread_time() - started) > _CHEAP_STEP:
            self._planning_time.spend(name, spent, time.monotonic())
        self.fleet.states[name] = taken.state
        self.effects.carry_out(node, taken.effects)
        return taken.requeue if taken.plan is None else await self._commit(taken, taken.plan)

    async def _commit(self, taken: Step, plan: Plan) -> Requeue | None:
        name, states = plan.node.name, self.fleet.states
        try:
            await self._write(plan)
        except ApiError as error:
            # The labels may be written although the answer, or a second patch, has failed.
            if taken.takes and error.status not in REFUSED:
                self.effects.values_taken(taken.takes)
            if error.status not in REFUSED or not (taken.review and plan.changes):
                raise
            if refused := await self._refusals.isolate(taken.review):
                self.metrics.patch_failures.inc()
                self.fleet.update(
                    name, lambda state: state.refused(plan, refused, time.monotonic())
                )
                return Requeue(0, RequeueReason.REFUSAL)
            # No key is to blame, so it may be the history, which no label waits for.
            await self._write(taken.review.plan)
        # A write is told of even if the term has ended meanwhile, since no later step would.
        after, effects = written(states.get(name, taken.state), taken, time.monotonic())
        self.fleet.update(name, lambda _: after)
        self.effects.carry_out(plan.node, effects)
        urgency = taken.urgency_once_written
        if urgency and not self.fleet.state(name).has_reported_since(taken.state):
            self.confirm(name, urgency)
        return taken.requeue

    async def _find_writers(self, name: str) -> None:
        """Read managedFields while the other writer's value is on the Node."""
        now = time.monotonic()
        if contested := self.fleet.state(name).damper.writers_to_look_up(now):
            with suppress(ApiError):
                writers = await other_writers(self.api, name, contested)
                self.fleet.update(name, lambda state: state.contested_by(writers, now))

    async def _write(self, plan: Plan) -> None:
        name = plan.node.name
        self.writing[name] = plan
        try:
            for patch in self._patches_for(plan):
                sent_at = time.monotonic()
                node = await self.term.write(partial(patch_node, self.api, name, patch))
                self.queue.throttle.observe(time.monotonic() - sent_at)
                self.metrics.patches.inc()
                self.fleet.cache.observe(node)
        finally:
            del self.writing[name]

    def _patches_for(self, plan: Plan) -> list[Patch]:
        """A JSON Patch is worth its cost only where a kubelet's update is likely to interfere."""
        if not has_our_keys(plan.node) or self.queue.has_failed(plan.node.name):
            return patches(plan)
        return [replace(patch, read_from=None) for patch in patches(plan)]

    async def _recover(self, name: str, error: ApiError) -> None:
        if error.status != 409:
            self.metrics.patch_failures.inc()
        # A changed UID shows as 409 or 422. Either way, what we planned from is out of date.
        if error.status in (404, 409, 422):
            try:
                self.fleet.cache.observe(await read_node(self.api, name))
            except ApiError as second:
                if second.is_not_found:
                    return  # The watch will tell of its deletion.
        if error.status != 409 and self.fleet.state(name).write_error != str(error):
            self.fleet.update(name, lambda state: state._replace(write_error=str(error)))
            self.effects.log_problem(name, f"the patch failed and will be tried again: {error}")
        is_urgent = self.fleet.state(name).is_urgent and error.status not in REFUSED
        self.queue.retry(
            name, error.retry_after, LAST_RETRY_FOR_HEALTH if is_urgent else LAST_RETRY
        )
