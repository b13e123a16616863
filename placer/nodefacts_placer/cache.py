"""The cluster as the placer's watches, and the answers to its own writes, show it."""

import asyncio
from collections import Counter
from collections.abc import Coroutine, Iterator
from typing import Any, NamedTuple

import msgspec

from nodefacts_core.kube.dra import NO_DRA, DeviceClass, DraObjects, ResourceClaim, ResourceSlice
from nodefacts_core.kube.objects import BatchJob, Meta, Pod, SchedulableNode
from nodefacts_core.placement.gangs import JOB_NAME, ROLLING_BACK, claimed_node
from nodefacts_core.placement.slots import needs_of
from nodefacts_placer.crds import API, CLUSTER_TOPOLOGIES
from nodefacts_placer.mirrors import Custom, Mirror, ObjectKey, PodMirror, Versioned, key_of
from nodefacts_placer.volumes import STORAGE_CLASSES
from nodefacts_runtime.kube.cluster import NODES, Cluster, WatchSpec

BATCH_JOBS = "/apis/batch/v1/jobs"
# A DeviceClass can name an extended resource only in clusters that serve this version.
_DRA = "/apis/resource.k8s.io/v1"


class _Usage(NamedTuple):
    """The room that one pod takes."""

    node: str
    requests: Counter[str]


class ClusterCache:
    def __init__(self) -> None:
        self.changed = asyncio.Event()
        self.used: dict[str, Counter[str]] = {}
        self.gang_pods: dict[ObjectKey, Pod] = {}
        self.batch_jobs_by_uid: dict[str, BatchJob] = {}
        self.nodes = Mirror(SchedulableNode, self._wake, _slim_node)
        self.pods = PodMirror(self._pod_changed)
        self.layers = Mirror(Custom, self._wake)
        self.jobs = Mirror(Custom, self._wake)
        self.batch_jobs = Mirror(BatchJob, self._batch_job_changed, _slim_batch_job)
        self.volume_claims = Mirror(Versioned, self._wake, _slim_versioned)
        self.storage_classes = Mirror(Versioned, self._wake, _slim_versioned)
        self._has_device_classes = asyncio.Event()
        self._device_classes = Mirror(DeviceClass, self._device_class_changed)
        self._slices = Mirror(ResourceSlice, self._wake)
        self._resource_claims = Mirror(ResourceClaim, self._wake)
        # No gang is judged until these are listed.
        self._vital: dict[str, Mirror[Any]] = {
            NODES: self.nodes,
            "/api/v1/pods": self.pods,
            CLUSTER_TOPOLOGIES: self.layers,
            f"{API}/jobnetworktopologies": self.jobs,
            BATCH_JOBS: self.batch_jobs,
        }

    def watches(self, cluster: Cluster) -> Iterator[Coroutine[Any, Any, None]]:
        async def follow(path: str, mirror: Mirror[Any]) -> None:
            is_optional = path.startswith((API, _DRA))
            await cluster.follow(WatchSpec(path, mirror, lambda: (500, 20), is_optional))

        async def follow_if_classes_exist(path: str, mirror: Mirror[Any]) -> None:
            await self._has_device_classes.wait()
            await follow(path, mirror)

        for path, mirror in self._vital.items():
            yield follow(path, mirror)
        yield follow("/api/v1/persistentvolumeclaims", self.volume_claims)
        yield follow(STORAGE_CLASSES, self.storage_classes)
        yield follow(f"{_DRA}/deviceclasses", self._device_classes)
        yield follow_if_classes_exist(f"{_DRA}/resourceslices", self._slices)
        yield follow_if_classes_exist(f"{_DRA}/resourceclaims", self._resource_claims)
        yield self._wake_when_claims_are_listed()

    async def wait_until_listed(self) -> None:
        for mirror in self._vital.values():
            await mirror.listed.wait()

    def dra(self) -> DraObjects:
        # Until the claims are known, every device would seem to be free.
        if not self._resource_claims.listed.is_set():
            return NO_DRA
        return DraObjects(
            list(self._slices.items.values()),
            list(self._device_classes.items.values()),
            list(self._resource_claims.items.values()),
        )

    def pod_with_room(self, key: ObjectKey) -> Pod | None:
        """Finds the pod, if its requests are in `used`."""
        pod = self.pods.items.get(key)
        return pod if pod and claimed_node(pod) else None

    async def _wake_when_claims_are_listed(self) -> None:
        # An empty list changes no object, and yet makes the devices count.
        await self._resource_claims.listed.wait()
        self.changed.set()

    def _wake(self, *_: object) -> None:
        self.changed.set()

    def _device_class_changed(self, *_: object) -> None:
        self._has_device_classes.set()
        self.changed.set()

    def _batch_job_changed(self, before: BatchJob | None, after: BatchJob | None) -> None:
        if before:
            del self.batch_jobs_by_uid[before.metadata.uid]
        if after:
            self.batch_jobs_by_uid[after.metadata.uid] = after
        self.changed.set()

    def _pod_changed(self, before: Pod | None, after: Pod | None) -> None:
        old, new = _usage_of(before), _usage_of(after)
        if old != new:
            self.changed.set()
            if old:
                self._release(old)
            if new:
                self._take(new)
        if before and self.gang_pods.pop(key_of(before), None):
            self.changed.set()
        if after and JOB_NAME in after.metadata.labels:
            self.gang_pods[key_of(after)] = after
            self.changed.set()

    def _take(self, usage: _Usage) -> None:
        self.used.setdefault(usage.node, Counter()).update(usage.requests)

    def _release(self, usage: _Usage) -> None:
        self.used[usage.node] -= usage.requests
        if not self.used[usage.node]:
            del self.used[usage.node]


def _usage_of(pod: Pod | None) -> _Usage | None:
    if pod is None or not (node := claimed_node(pod)):
        return None
    return _Usage(node, needs_of(pod.spec))


def _slim_node(node: SchedulableNode) -> SchedulableNode:
    # Without its version, a kubelet's status update is no change.
    meta = msgspec.structs.replace(node.metadata, annotations={}, resource_version="")
    return msgspec.structs.replace(node, metadata=meta)


def _slim_batch_job(job: BatchJob) -> BatchJob:
    meta = job.metadata
    labels = {key: value for key, value in meta.labels.items() if key == ROLLING_BACK}
    slim = Meta(name=meta.name, namespace=meta.namespace, uid=meta.uid, labels=labels)
    return msgspec.structs.replace(job, metadata=slim)


def _slim_versioned(found: Versioned) -> Versioned:
    return Versioned(metadata=Meta(resource_version=found.metadata.resource_version))
