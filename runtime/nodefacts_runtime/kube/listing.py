"""Fresh lists of Nodes, pods and workloads, for the commands that need no master."""

import logging
from collections.abc import AsyncIterator, Iterable
from typing import Any, TypeVar
from urllib.parse import urlencode

import msgspec

from nodefacts_core.kube.dra import DRA_KINDS, NO_DRA, DraObjects, dra_objects
from nodefacts_core.kube.kinds import KINDS
from nodefacts_core.kube.objects import Pod, SchedulableNode
from nodefacts_core.kube.scope import AGENTS_SELECTOR
from nodefacts_core.kube.workloads import Workload, workload_of
from nodefacts_runtime.kube.cluster import NODES, ApiError, Cluster, get
from nodefacts_runtime.kube.watch import pages

log = logging.getLogger(__name__)
T = TypeVar("T")

_DEVICE_KINDS = frozenset({"ResourceSlice", "ResourceClaim"})
UNFINISHED_PODS = (
    "/api/v1/pods?fieldSelector=status.phase%21%3DSucceeded%2Cstatus.phase%21%3DFailed"
)


async def each(cluster: Cluster, path: str, kind: type[T]) -> AsyncIterator[T]:
    decoder = msgspec.json.Decoder(kind)
    async for page, _ in pages(cluster, path, 500):
        for item in page:
            yield decoder.decode(item)


async def all_nodes(cluster: Cluster) -> list[SchedulableNode]:
    return [node async for node in each(cluster, NODES, SchedulableNode)]


async def all_dra(cluster: Cluster, kinds: Iterable[str]) -> tuple[list[dict[str, Any]], set[str]]:
    """Returns the objects of those DRA kinds, and the kinds that we had the right to list."""
    group = await get(cluster, "/apis/resource.k8s.io")
    if group is None:
        return [], set(kinds)
    version = group["preferredVersion"]["groupVersion"]
    objects, listed = [], set()
    for kind in kinds:
        try:
            path = f"/apis/{version}/{DRA_KINDS[kind]}"
            objects += [one | {"kind": kind} async for one in each(cluster, path, dict)]
            listed.add(kind)
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            log.warning("%s are not weighed: %s", DRA_KINDS[kind], error)
    return objects, listed


async def read_devices(cluster: Cluster) -> DraObjects:
    """The devices that the nodes offer through DeviceClasses."""
    classes, _ = await all_dra(cluster, ["DeviceClass"])
    if not classes:
        return NO_DRA
    others, listed = await all_dra(cluster, sorted(_DEVICE_KINDS))
    # Without the claims, every device would seem to be free.
    if listed != _DEVICE_KINDS:
        return NO_DRA
    return dra_objects([*classes, *others], listed, "the cluster")


async def our_daemon_sets(cluster: Cluster) -> list[dict[str, Any]]:
    path = f"/apis/apps/v1/daemonsets?{urlencode({'labelSelector': AGENTS_SELECTOR})}"
    try:
        return [one async for one in each(cluster, path, dict)]
    except ApiError as error:
        if error.status != 403:
            raise
        log.warning("a Node that agent.nodeSelector leaves out is checked too: %s", error)
        return []


async def all_workloads(cluster: Cluster) -> list[Workload]:
    """A pod or a Job that another listed workload controls is left out, so none counts twice."""
    found = [Workload("Pod", p.metadata, p) async for p in each(cluster, UNFINISHED_PODS, Pod)]
    for kind in KINDS.values():
        if kind.name == "Pod":
            continue
        async for one in each(cluster, f"{kind.api_path}/{kind.plural}", dict):
            if workload := workload_of(one | {"kind": kind.name}, "the cluster"):
                found.append(workload)
    listed = {workload.metadata.uid for workload in found}
    return [w for w in found if not (owner := w.metadata.controller) or owner.uid not in listed]
