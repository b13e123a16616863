"""Undoing a partly started gang, and resuming the Jobs that were suspended for that."""

import logging
from typing import Any

from nodefacts_core.kube.kinds import kind_named
from nodefacts_core.kube.objects import Owner, Pod
from nodefacts_core.placement.gangs import Gang, Phase, Record
from nodefacts_core.placement.steps import RollBack
from nodefacts_placer.board import Board
from nodefacts_placer.cache import ClusterCache
from nodefacts_placer.subjects import PODS_WITH_EVENTS, reference_to
from nodefacts_placer.writes import Writes
from nodefacts_runtime.kube.events import Events
from nodefacts_runtime.serving.metrics import Registry

log = logging.getLogger(__name__)

_SOON, _IDLE = 0.2, 30


class Rollbacks:
    def __init__(
        self, cache: ClusterCache, board: Board, writes: Writes, events: Events, metrics: Registry
    ) -> None:
        self._cache, self._board, self._writes, self._events = cache, board, writes, events
        self._count = metrics.counter(
            "gang_rollbacks", "Partly started gangs that were rolled back."
        )
        self._jobs_due = 0.0

    def begin_term(self) -> None:
        self._jobs_due = 0

    async def roll_back(self, gang: Gang, step: RollBack) -> None:
        if step.why:
            await self._announce(gang, step)
        if _has_bare_pods(step):
            return
        by_owner: dict[Owner, list[Pod]] = {}
        for pod in step.pods:
            if owner := pod.metadata.controller:
                by_owner.setdefault(owner, []).append(pod)
        for owner, pods in by_owner.items():
            kind = kind_named(owner.kind)
            # A Job is suspended, since deleting its pods would spend its retries.
            is_job = kind.can_suspend and kind.api_version == owner.api_version
            if is_job and not step.record.was_whole:
                await self._writes.suspend(pods[0].metadata.namespace, owner)
                self._jobs_due = 0
            else:
                await self._writes.delete(pods)

    async def resume_jobs(self, now: float) -> float:
        """Returns when to look again."""
        if now >= self._jobs_due:
            are_some_left = await self._writes.resume_jobs(self._may_resume)
            self._jobs_due = now + (_SOON if are_some_left else _IDLE)
        return self._jobs_due

    async def _announce(self, gang: Gang, step: RollBack) -> None:
        record = step.record
        if _has_bare_pods(step):
            action = "Nothing would make these pods again, so they are left; delete them to retry"
            record = Record(Phase.PLACED, record.since, (), record.domain, was_whole=True)
        elif record.was_whole:
            action = "The stuck pods are replaced"
        else:
            action = "It is rolled back"
        await self._board.save(gang, record)
        self._count.inc()
        message = f"Gang {gang.key} is partly started: {step.why}. {action}."
        log.warning("%s", message)
        subjects = [
            *map(reference_to, step.pods[:PODS_WITH_EVENTS]),
            reference_to(self._cache.jobs.items[gang.job]),
        ]
        for about in subjects:
            self._events.warn(about, "PartlyStarted", message, f"{gang.key} {record.since}")

    def _may_resume(self, job: Any) -> bool:
        if not job["spec"].get("suspend"):
            return True
        conditions = job.get("status", {}).get("conditions") or ()
        is_suspended = any((c["type"], c["status"]) == ("Suspended", "True") for c in conditions)
        owners = (pod.metadata.controller for gang in self._board.gangs for pod in gang.pods)
        with_pods = {owner.uid for owner in owners if owner}
        return is_suspended and job["metadata"]["uid"] not in with_pods


def _has_bare_pods(step: RollBack) -> bool:
    return any(pod.metadata.controller is None for pod in step.pods)
