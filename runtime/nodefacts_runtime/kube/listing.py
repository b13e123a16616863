"""Fresh lists of Nodes, pods and devices, for those who keep no watch on them."""

import logging
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any, TypeVar
from urllib.parse import urlencode

import msgspec

from nodefacts_core.kube.dra import DRA_KINDS, NO_DRA, DraObjects, dra_objects
from nodefacts_core.kube.objects import SchedulableNode
from nodefacts_runtime.kube.cluster import NODES, ApiError, Cluster, get
from nodefacts_runtime.kube.watch import pages

log = logging.getLogger(__name__)
T = TypeVar("T")

UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
UNFINISHED_PODS = f"/api/v1/pods?{urlencode({'fieldSelector': UNFINISHED})}"
# With these, the devices of a DeviceClass can be counted.
DEVICE_KINDS = ("ResourceClaim", "ResourceSlice")
_DRA_GROUP = "/apis/resource.k8s.io"
_NAMESPACED = ("ResourceClaim", "ResourceClaimTemplate")


async def each(cluster: Cluster, path: str, kind: type[T]) -> AsyncIterator[T]:
    decoder = msgspec.json.Decoder(kind)
    async for page, _ in pages(cluster, path, 500):
        for item in page:
            yield decoder.decode(item)


async def all_nodes(cluster: Cluster) -> list[SchedulableNode]:
    return [node async for node in each(cluster, NODES, SchedulableNode)]


class Lister:
    """Lists as much of each kind as the caller may see, and keeps what was refused."""

    def __init__(self, cluster: Cluster, namespace: str = "") -> None:
        """A kind that may not be listed in all namespaces is listed in this one."""
        self._cluster, self.namespace = cluster, namespace
        # Why the list of each resource is not the whole cluster's.
        self.refusals: dict[str, ApiError] = {}
        # The resources of which nothing at all could be listed.
        self.unseen: dict[str, ApiError] = {}

    @property
    def first_refusal(self) -> ApiError | None:
        return next(iter(self.refusals.values()), None)

    async def each(
        self, api_path: str, resource: str, kind: type[T], **query: str
    ) -> AsyncIterator[T]:
        """Yields the objects of a kind that lives in namespaces."""
        scopes = ["", f"/namespaces/{self.namespace}"] if self.namespace else [""]
        async for item in self._within(scopes, api_path, resource, kind, urlencode(query)):
            yield item

    async def dra(self, kinds: Iterable[str], before: Sequence[dict[str, Any]] = ()) -> DraObjects:
        """Reads the objects of those DRA kinds. Those of `before` count as applied."""
        if not (kinds := list(kinds)) or not (group := await get(self._cluster, _DRA_GROUP)):
            return dra_objects(before, kinds, "the cluster")
        api_path, objects = f"/apis/{group['preferredVersion']['groupVersion']}", list(before)
        for kind in kinds:
            found = self._within([""], api_path, DRA_KINDS[kind], dict)
            if kind in _NAMESPACED:
                found = self.each(api_path, DRA_KINDS[kind], dict)
            objects += [one | {"kind": kind} async for one in found]
        listed = (kind for kind in kinds if DRA_KINDS[kind] not in self.unseen)
        return dra_objects(objects, listed, "the cluster")

    async def _within(
        self, scopes: Sequence[str], api_path: str, resource: str, kind: type[T], query: str = ""
    ) -> AsyncIterator[T]:
        for scope in scopes:
            path = f"{api_path}{scope}/{resource}" + (f"?{query}" if query else "")
            try:
                async for item in each(self._cluster, path, kind):
                    yield item
                return
            except ApiError as error:
                # A kind that the cluster does not serve has no objects.
                if error.is_not_found:
                    return
                if error.status != 403:
                    raise
                self.refusals.setdefault(resource, error)
                if scope == scopes[-1]:
                    self.unseen[resource] = error


async def read_devices(cluster: Cluster) -> DraObjects:
    """The devices that the nodes offer through DeviceClasses."""
    lister = Lister(cluster)
    dra = await lister.dra(["DeviceClass"])
    if dra.classes:
        dra = await lister.dra(["DeviceClass", *DEVICE_KINDS])
    # Without the claims, every device would seem to be free.
    if refusal := lister.first_refusal:
        log.warning("the devices of DRA are not counted, since %s", refusal)
        return NO_DRA
    return dra
