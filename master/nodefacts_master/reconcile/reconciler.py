"""Bringing one Node in line with its report. The decisions are in the pure `plan` and the gate."""

import logging
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from nodefacts_core.base.budgets import Budgets
from nodefacts_core.facts.model import Facts
from nodefacts_core.gate.history import Circumstances, with_history
from nodefacts_core.node.outputs import OutputKey
from nodefacts_core.planning.plan import Plan
from nodefacts_core.planning.policy import Policy
from nodefacts_master.metrics import Metrics
from nodefacts_master.reconcile.gate import GateController
from nodefacts_master.reconcile.groups import Groups
from nodefacts_master.reconcile.pacing import Pacing
from nodefacts_master.reconcile.planner import Draft, Planner
from nodefacts_master.reconcile.queue import WorkQueue
from nodefacts_master.reconcile.recorder import Recorder
from nodefacts_master.reconcile.refusals import REFUSED, Refusals
from nodefacts_runtime.kube.cluster import ApiError, Cluster
from nodefacts_runtime.kube.nodes import patch_node, read_node

log = logging.getLogger(__name__)

# How long a node's other changes wait for a template, so that all can go in one patch.
TEMPLATE_PATIENCE = 2.0
# A node's first labels wait longer, since templates are slow while a whole fleet connects.
_FIRST_TEMPLATE_PATIENCE = 15.0
_PATCH_TIMEOUT = 10
# Seconds of processor time that planning one node may take: at once, and then in each second.
PLANNING_BURST, PLANNING_SHARE = 1.0, 0.05
_CHEAP_PLAN = 0.01


class _Inputs(NamedTuple):
    policy: Policy | None = None
    facts: Facts | None = None


class Reconciler:
    def __init__(
        self,
        cluster: Cluster,
        planner: Planner,
        queue: WorkQueue,
        braking: GateController,
        groups: Groups,
        notices: Recorder,
        metrics: Metrics,
        time_to_write: Callable[[], float],
        is_dry_run: Callable[[], bool],
    ) -> None:
        self._cluster, self._planner, self._queue = cluster, planner, queue
        self._gate, self._groups, self._recorder, self._metrics = (
            braking,
            groups,
            notices,
            metrics,
        )
        self._time_to_write, self._is_dry_run = time_to_write, is_dry_run
        self._hand_edits = notices.hand_edits
        self._awaiting_template: dict[str, float] = {}
        self.writing: dict[str, Plan] = {}
        self._pacing, self._refusals = Pacing(cluster), Refusals(cluster)
        self._planning_time = Budgets(PLANNING_BURST, PLANNING_SHARE)
        # The policy and the report that each node was last planned from.
        self._last_inputs: dict[str, _Inputs] = {}

    def forget(self, name: str) -> None:
        self._pacing.forget(name)
        self._refusals.forget(name)
        self._last_inputs.pop(name, None)

    def preview(self, draft: Draft) -> None:
        """Show in a draft what is being left out of the node's patches, deciding nothing."""
        self._gate.preview(draft)
        self._pacing.preview(draft)
        self._refusals.preview(draft)

    async def __call__(self, name: str) -> None:
        try:
            try:
                again = await self._reconcile(name)
            except ApiError as error:
                await self._recover(name, error)
                return
        except Exception:
            # A defect that one node's facts bring out must not stop the other nodes.
            log.exception("node %s cannot be planned and stays as it is; please report this", name)
            self._queue.retry(name, at_least=60)
        else:
            self._queue.succeeded(name)
            if again is not None:
                self._queue.add_after(name, again)

    async def _reconcile(self, name: str) -> float | None:
        """Returns how soon to look at the node again, if ever."""
        await self._pacing.find_writers(name)
        if self._planner.positions.is_locating(name) and not self._hand_edits.is_waiting(name):
            return None  # It is queued again in a moment, and then one patch does for all.
        if (left := self._planning_time.left(name, time.monotonic())) < 0:
            return -left / PLANNING_SHARE
        started = self._planner.cluster_time()
        with self._timed(name):
            draft = self._planner.shared_draft(name)
        if draft is None or not draft.awaits_template:
            self._awaiting_template.pop(name, None)
        if draft is None:
            if (plan := self._planner.unheard(name)) and not self._is_dry_run():
                await self._write(plan)
            return None
        if draft.awaits_template and not self._hand_edits.is_waiting(name):
            since = self._awaiting_template.setdefault(name, time.monotonic())
            if (left := since + self._template_patience(draft) - time.monotonic()) > 0:
                return min(left, TEMPLATE_PATIENCE)  # The template process may fail meanwhile.
        with self._timed(name):
            delays = [step.review(draft) for step in (self._gate, self._pacing, self._refusals)]
            self._groups.place(name, draft)
            self._recorder.planned(draft)
        if self._is_dry_run():
            self._recorder.would_write(draft)
        elif not await self._commit(draft):
            return 0
        # A deadline that has passed waits for a probe, whose report brings the node back here.
        if (deadline := draft.wanted.grace_deadline or 0) > started:
            delays.append(max(deadline - self._planner.cluster_time(), 0.1))
        return min((delay for delay in delays if delay is not None), default=None)

    def _template_patience(self, draft: Draft) -> float:
        if draft.wanted.owned.keys or self._planner.sandbox.failure:
            return TEMPLATE_PATIENCE
        return _FIRST_TEMPLATE_PATIENCE

    @contextmanager
    def _timed(self, name: str) -> Iterator[None]:
        """A node whose facts are costly to plan is planned less often, so others do not wait."""
        started = time.thread_time()
        yield
        if (spent := time.thread_time() - started) > _CHEAP_PLAN:
            self._planning_time.spend(name, spent, time.monotonic())

    async def _commit(self, draft: Draft) -> bool:
        """False if some keys were refused, and the node must be planned again without them."""
        plan, name = draft.plan, draft.plan.node.name
        before = self._last_inputs.get(name, _Inputs())
        if plan:
            try:
                await self._write(self._with_history(draft, before))
            except ApiError as error:
                if error.status not in REFUSED or not plan.changes:
                    raise
                if await self._refusals.isolate(draft):
                    self._metrics.patch_failures.inc()
                    return False
                # No key is to blame, so it may be the history, which no label waits for.
                await self._write(plan)
            self._gate.gatekeeper.written(plan)
            self._pacing.written(plan, _may_recur(draft, before))
        if name in self._planner.store.reports and not draft.awaits_template:
            self._last_inputs[name] = _Inputs(draft.policy, draft.report)
        self._recorder.written(plan, draft.wanted)
        return True

    def _with_history(self, draft: Draft, before: _Inputs) -> Plan:
        name = draft.plan.node.name
        pending = self._gate.gatekeeper.pending.get(name, {})
        losses = {key: one.loss.cause for key, one in pending.items()}
        known = Circumstances(*before, self._hand_edits.keys(name), losses)
        causes, now = self._planner.causes(draft), self._planner.cluster_time()
        return with_history(draft.plan, causes, known, now)

    async def _write(self, plan: Plan) -> None:
        name = plan.node.name
        self.writing[name] = plan
        try:
            for patch in plan.patches():
                if (left := self._time_to_write()) <= 0:
                    raise ApiError(0, "this master's lease has run out")
                sent_at = time.monotonic()
                node = await patch_node(self._cluster, name, patch, min(_PATCH_TIMEOUT, left))
                self._queue.throttle.observe(time.monotonic() - sent_at)
                self._metrics.patches.inc()
                self._planner.cache.observe(node)
        finally:
            del self.writing[name]

    async def _recover(self, name: str, error: ApiError) -> None:
        if error.status != 409:
            self._metrics.patch_failures.inc()
        # A changed UID shows as 409 or 422. Either way, what we planned from is out of date.
        if error.status in (404, 409, 422):
            try:
                self._planner.cache.observe(await read_node(self._cluster, name))
            except ApiError as second:
                if second.is_not_found:
                    return  # The watch will tell of its deletion.
        if error.status != 409:
            self._recorder.write_failed(name, error)
        self._queue.retry(name, error.retry_after)


def _may_recur(draft: Draft, before: _Inputs) -> Collection[OutputKey]:
    """The changes that damping keeps track of. A relabel or a cold start would only fill it."""
    if before.policy is not draft.policy:
        return ()
    return draft.plan.changes if before.facts is draft.report else draft.wanted.owned.keys
