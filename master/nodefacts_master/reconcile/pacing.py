"""Damping in the running master: which keys of each node are restless, and what to say of them."""

import time
from collections.abc import Collection
from contextlib import suppress

from nodefacts_core.base.errors import Problem
from nodefacts_core.node.outputs import Kind, OutputKey
from nodefacts_core.planning.damping import INTERVAL, MEMORY, Damper, Unrest
from nodefacts_core.planning.plan import Plan
from nodefacts_master.reconcile.planner import Draft
from nodefacts_runtime.kube.cluster import ApiError, Cluster
from nodefacts_runtime.kube.nodes import other_writers

_RATE = f"about once in {INTERVAL:g}s"


class Pacing:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._dampers: dict[str, Damper] = {}
        # Who contests each key, by node, and when that was looked up.
        self._writers: dict[str, tuple[dict[OutputKey, str], float]] = {}
        self._swept_at = time.monotonic()

    def forget(self, name: str) -> None:
        self._dampers.pop(name, None)
        self._writers.pop(name, None)

    def review(self, draft: Draft) -> float | None:
        """Leave out of the draft what was written too often. Returns when to look again."""
        name, now = draft.plan.node.name, time.monotonic()
        if (damper := self._dampers.get(name)) is None:
            return None
        delays = damper.delays(_writes(draft.plan), now)
        self._mark(draft, damper, delays, now)
        if delays:
            return min(delays.values())
        # The problem ends by itself, with no event to say so.
        return INTERVAL if damper.restless(now) else None

    def preview(self, draft: Draft) -> None:
        if damper := self._dampers.get(draft.plan.node.name):
            now = time.monotonic()
            self._mark(draft, damper, damper.restless(now).keys() & _writes(draft.plan), now)

    async def find_writers(self, name: str) -> None:
        """Read managedFields while the other writer's value is on the Node."""
        now = time.monotonic()
        restless = self._dampers[name].restless(now) if name in self._dampers else {}
        contested = [key for key, unrest in restless.items() if unrest is Unrest.CONTESTED]
        known, asked_at = self._writers.get(name, ({}, 0))
        if contested and (now - asked_at > 3 * INTERVAL or not known.keys() >= set(contested)):
            with suppress(ApiError):
                self._writers[name] = (await other_writers(self._cluster, name, contested), now)

    def written(self, plan: Plan, keys: Collection[OutputKey]) -> None:
        """`keys` are those of the plan's changes that may be the start of some unrest."""
        name, now, writes = plan.node.name, time.monotonic(), _writes(plan)
        damper = self._dampers.get(name) or Damper()
        if tracked := [key for key in writes if key in keys or key in damper or not plan.changes]:
            damper.wrote(writes, tracked, now)
            self._dampers[name] = damper
        if now - self._swept_at > MEMORY:
            self._swept_at = now
            for quiet in [n for n, one in self._dampers.items() if not one.forget_old(now)]:
                self.forget(quiet)

    def _mark(
        self, draft: Draft, damper: Damper, delayed: Collection[OutputKey], now: float
    ) -> None:
        node = draft.plan.node
        writers, _ = self._writers.get(node.name, ({}, 0))
        contests = []
        for key, unrest in damper.restless(now).items():
            kind, name = key
            if unrest is Unrest.CONTESTED:
                why = f"another writer keeps changing the {kind.noun}, so it is put back {_RATE}"
                why += f"; {writers[key]}" if key in writers else ""
                contests.append(Problem(name, f"contested: {why}"))
            else:
                why = f"its value keeps changing, so it is written {_RATE}, and once it is steady"
                draft.wanted.problems.append(Problem(name, why))
            if key in delayed:
                draft.wanted.defer(key, why)
        draft.wanted.contested += contests
        if delayed and not draft.plan.changes:
            draft.wanted.keeps_records = True
        if delayed or contests:
            draft.replan()


def _writes(plan: Plan) -> dict[OutputKey, str | None]:
    """Our records count when they alone are written, since someone may be fighting over those."""
    if plan.changes:
        return dict(plan.changes)
    return {(Kind.ANNOTATION, name): text for name, text in plan.records.items()}
