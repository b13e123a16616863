"""Every write of the placer. Each is safe to repeat."""

import logging
from collections.abc import Callable, Iterable
from typing import Any

import msgspec

from nodefacts_core.base.text import integer
from nodefacts_core.kube.objects import BatchJob, Owner, Pod
from nodefacts_core.placement.gangs import ROLLING_BACK, Record, is_gated
from nodefacts_placer.cache import ClusterCache
from nodefacts_placer.crds import job_topology_path
from nodefacts_placer.mirrors import ObjectKey, key_of
from nodefacts_runtime.kube.cluster import ApiError, Cluster, get, tolerating
from nodefacts_runtime.kube.election import Leadership
from nodefacts_runtime.kube.term import Term
from nodefacts_runtime.waiting import in_parallel

log = logging.getLogger(__name__)

_ATTEMPTS = 5
_TIMEOUT = 10
_LAST_TO_NOMINATE = 34
_JOB_TRACKING = "batch.kubernetes.io/job-tracking"


class Writes:
    def __init__(
        self, cluster: Cluster, state: ClusterCache, leadership: Leadership | None = None
    ) -> None:
        self._cluster, self._state = cluster, state
        self.term = Term("placer", (leadership or Leadership()).time_to_write)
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
                    if error.is_not_found:
                        break
                    if error.status != 409 or attempt == _ATTEMPTS:
                        raise
            return None

        return list(filter(None, await in_parallel(pods, one)))

    async def are_still_unbound(self, pods: Iterable[Pod]) -> bool:
        """Asks the API server itself. A pod that is gone may have been bound before it went."""

        async def one(pod: Pod) -> bool:
            try:
                fresh = self._state.pods.observe(await self._cluster.call("GET", _path(pod)))
            except ApiError as error:
                if error.is_not_found:
                    return False
                raise
            return fresh.metadata.uid == pod.metadata.uid and not fresh.spec.node_name

        return all(await in_parallel(pods, one))

    async def delete(self, pods: Iterable[Pod]) -> None:
        async def one(pod: Pod) -> None:
            meta = pod.metadata
            with tolerating(404, 409):
                # Without its finalizer, the Job controller does not count the pod as a failure.
                if _JOB_TRACKING in meta.finalizers:
                    kept = [name for name in meta.finalizers if name != _JOB_TRACKING]
                    guard = {"uid": meta.uid, "resourceVersion": meta.resource_version}
                    await self._call(
                        "PATCH", _path(pod), {"metadata": guard | {"finalizers": kept}}
                    )
                await self._call("DELETE", _path(pod), {"preconditions": {"uid": meta.uid}})

        await in_parallel(pods, one)

    async def suspend(self, namespace: str, owner: Owner) -> None:
        path = _job_path(namespace, owner.name)
        job = await get(self._cluster, path)
        # One that someone else has suspended is not ours to resume.
        if job and job["metadata"]["uid"] == owner.uid and not job["spec"].get("suspend"):
            mark = {"uid": owner.uid, "labels": {ROLLING_BACK: "true"}}
            await self._call("PATCH", path, {"metadata": mark, "spec": {"suspend": True}})

    async def resume(self, job: BatchJob) -> None:
        """Resumes a Job that we have suspended, and takes our mark off it."""
        namespace, name = key_of(job)
        unmark = {"uid": job.metadata.uid, "labels": {ROLLING_BACK: None}}
        body = {"metadata": unmark, "spec": {"suspend": False}}
        self._state.batch_jobs.observe(await self._call("PATCH", _job_path(namespace, name), body))
        log.info("resumed Job %s/%s", namespace, name)

    async def _call(self, method: str, path: str, body: Any) -> bytes:
        return await self.term.write(lambda: self._cluster.call(method, path, body, _TIMEOUT))


def _path(pod: Pod) -> str:
    return f"/api/v1/namespaces/{pod.metadata.namespace}/pods/{pod.name}"


def _job_path(namespace: str, name: str) -> str:
    return f"/apis/batch/v1/namespaces/{namespace}/jobs/{name}"
