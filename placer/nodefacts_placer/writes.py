"""Every write of the placer. Each is safe to repeat."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec

from nodefacts_core.kube.kinds import KINDS, WorkloadKind
from nodefacts_core.kube.objects import Owner, Pod
from nodefacts_core.kube.selectors import integer
from nodefacts_core.placement.gangs import ROLLING_BACK, Record, is_gated
from nodefacts_placer.cache import ClusterCache, ObjectKey, key_of
from nodefacts_placer.crds import job_topology_path
from nodefacts_runtime.kube.cluster import ApiError, Cluster, get
from nodefacts_runtime.kube.election import Leadership
from nodefacts_runtime.kube.listing import each

log = logging.getLogger(__name__)
T = TypeVar("T")

_PARALLELISM = 16
_ATTEMPTS = 5
_LAST_TO_NOMINATE = 34
_JOB_TRACKING = "batch.kubernetes.io/job-tracking"


def _suspended(kind: WorkloadKind) -> str:
    return f"{kind.api_path}/{kind.plural}?labelSelector={quote(ROLLING_BACK, safe='')}"


SUSPENDED_JOBS = _suspended(KINDS["Job"])


class Writes:
    def __init__(
        self, cluster: Cluster, state: ClusterCache, leadership: Leadership | None = None
    ) -> None:
        self._cluster, self._state = cluster, state
        # Gives the seconds for which this process may still write.
        self.time_to_write = (leadership or Leadership()).time_to_write
        self._minor_version: int | None = None

    async def may_nominate(self) -> bool:
        """From Kubernetes 1.35, only the scheduler is meant to set nominatedNodeName."""
        if self._minor_version is None:
            version = await get(self._cluster, "/version") or {}
            # A vendor may add to it, as in `34+`.
            self._minor_version = integer(str(version.get("minor")).rstrip("+")) or 0
        return self._minor_version <= _LAST_TO_NOMINATE

    async def record(self, job: ObjectKey, gang: str, record: Record | None) -> None:
        body = {"status": {"gangs": {gang: msgspec.to_builtins(record)}}}
        self._state.jobs.observe(
            await self._call("PATCH", f"{job_topology_path(*job)}/status", body)
        )

    async def patch_gated(
        self, pods: Iterable[Pod], patch: Callable[[Pod], Any], part: str = ""
    ) -> list[Pod]:
        """Patch those of the pods that are still gated, and return them as they are then."""

        async def one(pod: Pod) -> Pod | None:
            path, uid = _path(pod), pod.metadata.uid
            pod = self._state.gang_pods.get(key_of(pod), pod)
            for attempt in range(1, _ATTEMPTS + 1):
                try:
                    if attempt > 1:
                        pod = self._state.pods.observe(await self._cluster.call("GET", path))
                    if pod.metadata.uid != uid or not is_gated(pod):
                        break
                    return self._state.pods.observe(
                        await self._call("PATCH", path + part, patch(pod))
                    )
                except ApiError as error:
                    if error.status == 404:
                        break
                    if error.status != 409 or attempt == _ATTEMPTS:
                        raise
            return None

        return list(filter(None, await _for_each(pods, one)))

    async def delete(self, pods: Iterable[Pod]) -> None:
        async def one(pod: Pod) -> None:
            meta = pod.metadata
            try:
                # Without its finalizer, the Job controller does not count the pod as a failure.
                if _JOB_TRACKING in meta.finalizers:
                    kept = [name for name in meta.finalizers if name != _JOB_TRACKING]
                    guard = {"uid": meta.uid, "resourceVersion": meta.resource_version}
                    await self._call(
                        "PATCH", _path(pod), {"metadata": guard | {"finalizers": kept}}
                    )
                await self._call("DELETE", _path(pod), {"preconditions": {"uid": meta.uid}})
            except ApiError as error:
                if error.status not in (404, 409):
                    raise

        await _for_each(pods, one)

    async def suspend(self, namespace: str, owner: Owner) -> None:
        kind = KINDS[owner.kind]
        path = f"{kind.api_path}/namespaces/{namespace}/{kind.plural}/{owner.name}"
        job = await get(self._cluster, path)
        # One that someone else has suspended is not ours to resume.
        if job and job["metadata"]["uid"] == owner.uid and not job["spec"].get("suspend"):
            mark = {"uid": owner.uid, "labels": {ROLLING_BACK: "true"}}
            await self._call("PATCH", path, {"metadata": mark, "spec": {"suspend": True}})

    async def resume_jobs(self, is_due: Callable[[Any], bool]) -> bool:
        """Resume Jobs that we have suspended. True if some are left."""
        left = False
        for kind in (kind for kind in KINDS.values() if kind.can_suspend):
            async for job in each(self._cluster, _suspended(kind), dict):
                if is_due(job):
                    await self._resume(kind, job["metadata"])
                else:
                    left = True
        return left

    async def _resume(self, kind: WorkloadKind, meta: Any) -> None:
        path = f"{kind.api_path}/namespaces/{meta['namespace']}/{kind.plural}/{meta['name']}"
        unmark = {"uid": meta["uid"], "labels": {ROLLING_BACK: None}}
        await self._call("PATCH", path, {"metadata": unmark, "spec": {"suspend": False}})
        log.info("resumed %s %s/%s", kind.name, meta["namespace"], meta["name"])

    async def _call(self, method: str, path: str, body: Any) -> bytes:
        if (left := self.time_to_write()) <= 0:
            raise ApiError(0, "this placer's lease has run out")
        return await self._cluster.call(method, path, body, min(left, 10))


def _path(pod: Pod) -> str:
    return f"/api/v1/namespaces/{pod.metadata.namespace}/pods/{pod.name}"


async def _for_each(pods: Iterable[Pod], work: Callable[[Pod], Awaitable[T]]) -> list[T]:
    """All requests have ended when this returns or raises, so none can land later."""
    slots = asyncio.Semaphore(_PARALLELISM)

    async def limited(pod: Pod) -> T:
        async with slots:
            return await work(pod)

    tasks = [asyncio.create_task(limited(pod)) for pod in pods]
    await asyncio.gather(*tasks, return_exceptions=True)
    return [task.result() for task in tasks]
