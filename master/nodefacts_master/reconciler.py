"""Bringing one Node in line with its report. The decisions are all in the pure `plan`."""

import logging
import time
from collections.abc import Callable

from nodefacts_core.plan import Plan
from nodefacts_master.braking import Braking
from nodefacts_master.groups import Groups
from nodefacts_master.kube.base import ApiError, Cluster
from nodefacts_master.kube.nodes import patch_node, read_node
from nodefacts_master.metrics import Metrics
from nodefacts_master.notices import Notices
from nodefacts_master.planner import Planner
from nodefacts_master.queue import WorkQueue

log = logging.getLogger(__name__)

# How long a node's other changes wait for a template, so that all can go in one patch.
TEMPLATE_PATIENCE = 2.0
_PATCH_TIMEOUT = 10


class Reconciler:
    def __init__(
        self,
        cluster: Cluster,
        planner: Planner,
        queue: WorkQueue,
        braking: Braking,
        groups: Groups,
        notices: Notices,
        metrics: Metrics,
        time_to_write: Callable[[], float],
        is_dry_run: Callable[[], bool],
    ) -> None:
        self._cluster, self._planner, self._queue = cluster, planner, queue
        self._braking, self._groups, self._notices, self._metrics = (
            braking,
            groups,
            notices,
            metrics,
        )
        self._time_to_write, self._is_dry_run = time_to_write, is_dry_run
        self._awaiting_template: dict[str, float] = {}
        self.writing: dict[str, Plan] = {}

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
        if self._planner.network.is_locating(name) and not self._notices.was_edited(name):
            return None  # It is queued again in a moment, and then one patch does for all.
        started, draft = time.time(), self._planner.draft(name)
        if draft is None or not draft.awaits_template:
            self._awaiting_template.pop(name, None)
        if draft is None:
            return None
        if draft.awaits_template and not self._notices.was_edited(name):
            since = self._awaiting_template.setdefault(name, time.monotonic())
            if (left := since + TEMPLATE_PATIENCE - time.monotonic()) > 0:
                return left
        again = self._braking.review(draft)
        self._groups.place(name, draft)
        self._notices.planned(draft)
        if self._is_dry_run():
            self._notices.would_write(draft)
            return again
        if draft.plan:
            await self._write(draft.plan)
        self._notices.written(draft.plan)
        # A deadline that has passed waits for a probe, whose report brings the node back here.
        if again is None and (deadline := draft.wanted.grace_deadline or 0) > started:
            return max(deadline - time.time(), 0.1)
        return again

    async def _write(self, plan: Plan) -> None:
        name = plan.node.name
        self.writing[name] = plan
        try:
            for patch in plan.patches():
                if (left := self._time_to_write()) <= 0:
                    raise ApiError(0, "this master's lease has run out")
                node = await patch_node(self._cluster, name, patch, min(_PATCH_TIMEOUT, left))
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
                if second.status == 404:
                    return  # The watch will tell of its deletion.
        if error.status != 409:
            self._notices.write_failed(name, error)
        self._queue.retry(name, error.retry_after)
