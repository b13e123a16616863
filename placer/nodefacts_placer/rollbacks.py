"""Undoing a partly started gang, and resuming the Jobs that were suspended for that."""

import logging
from dataclasses import dataclass

from prometheus_client import Counter

from nodefacts_core.base.tallies import lists_by_key
from nodefacts_core.kube.kinds import is_batch_job
from nodefacts_core.kube.objects import BatchJob, Owner, Pod
from nodefacts_core.placement.gangs import ROLLING_BACK, Gang
from nodefacts_core.placement.records import placed
from nodefacts_core.placement.steps import RollBack
from nodefacts_placer.board import Board
from nodefacts_placer.cache import ClusterCache
from nodefacts_placer.events import GangEvents
from nodefacts_placer.writes import Writes

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Rollbacks:
    cache: ClusterCache
    board: Board
    writes: Writes
    events: GangEvents
    count: Counter

    async def roll_back(self, gang: Gang, step: RollBack) -> None:
        bound = [pod for pod in step.pods if pod.spec.node_name]
        unbound = [pod for pod in step.pods if not pod.spec.node_name]
        # The watch may be behind, and what it still shows as stuck may be running.
        if not await self.writes.are_still_unbound(unbound):
            return
        if step.why is not None:
            await self._announce(gang, step)
        if _has_bare_pods(step):
            return
        # The unbound pods go last. If this is cut short, they show that the gang was never whole.
        last = {pod.metadata.controller for pod in unbound}
        for pods in (_by_owner(bound), _by_owner(unbound)):
            for owner in sorted(pods, key=last.__contains__):
                # A Job is suspended, since deleting its pods would spend its retries.
                if is_batch_job(owner) and not step.record.was_whole:
                    await self.writes.suspend(pods[owner][0].metadata.namespace, owner)
                else:
                    await self.writes.delete(pods[owner])

    async def resume_jobs(self) -> None:
        jobs = self.cache.batch_jobs.items.values()
        for job in [job for job in jobs if ROLLING_BACK in job.metadata.labels]:
            if self._may_resume(job):
                await self.writes.resume(job)

    async def _announce(self, gang: Gang, step: RollBack) -> None:
        record = step.record
        if _has_bare_pods(step):
            action = (
                "No controller would recreate these pods, so the placer leaves them; delete them "
                "to retry"
            )
            record = placed(record, record.since)
        elif record.was_whole:
            action = "The stuck pods are replaced"
        else:
            action = "The gang is rolled back"
        await self.board.save(gang, record)
        self.count.inc()
        message = f"Gang {gang.key} is partly started: {step.why}. {action}."
        log.warning("%s", message)
        job, occasion = self.cache.jobs.items[gang.job], f"{gang.key} {record.since}"
        self.events.warn_pods(step.pods, "PartlyStarted", message, occasion)
        self.events.warn_job(job, "PartlyStarted", message, occasion)

    def _may_resume(self, job: BatchJob) -> bool:
        if not job.spec.suspend:
            return True
        owners = (pod.metadata.controller for gang in self.board.gangs for pod in gang.pods)
        with_pods = {owner.uid for owner in owners if owner}
        return job.shows("Suspended") and job.metadata.uid not in with_pods


def _by_owner(pods: list[Pod]) -> dict[Owner, list[Pod]]:
    return lists_by_key((owner, pod) for pod in pods if (owner := pod.metadata.controller))


def _has_bare_pods(step: RollBack) -> bool:
    return any(pod.metadata.controller is None for pod in step.pods)
