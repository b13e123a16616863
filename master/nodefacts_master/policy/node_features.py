"""NodeFeature objects: what third parties say of each node, for as long as that Node exists."""

import asyncio
import logging
import time
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

import msgspec

from nodefacts_core.base.once import Once
from nodefacts_core.facts.nodefeature import NodeFeature
from nodefacts_core.node.ownership import NFD
from nodefacts_master.policy.nfd_objects import Object, Objects, parse_third_party
from nodefacts_runtime.kube.cluster import NFD_API, NODES, ApiError, Cluster, get
from nodefacts_runtime.waiting import wait_at_most

log = logging.getLogger(__name__)

ThirdParty = tuple[str, NodeFeature]
# A namespace and a name.
_Key = tuple[str, str]

# As in nfd-gc, an object whose Node has never been seen is looked for this often.
_SWEEP_PERIOD = 3600
_RETRY = 5


class _Version(NamedTuple):
    node: str
    uid: str
    resource_version: str


class NodeFeatures(Objects[ThirdParty]):
    """An object whose Node is gone stops counting at once, and the leader deletes it."""

    def __init__(
        self, our_namespace: str, on_change: Callable[[ThirdParty | None, ThirdParty | None], None]
    ) -> None:
        super().__init__(self._parse_and_note, on_change)
        self._our_namespace = our_namespace
        # Every object that names a node. Those of NFD's worker and of GFD are among them.
        self._present: dict[_Key, _Version] = {}
        self._orphans: dict[_Key, _Version] = {}
        self._due = asyncio.Event()
        self._sweep_at = time.monotonic() + _SWEEP_PERIOD
        self._said = Once(1)

    def replace(self, items: Sequence[msgspec.Raw]) -> None:
        self._present.clear()
        super().replace(items)

    def delete(self, item: msgspec.Raw) -> None:
        super().delete(item)
        meta = msgspec.json.decode(item, type=Object).metadata
        self._present.pop((meta.namespace, meta.name), None)

    def node_gone(self, node: str, as_of: int) -> None:
        """An object that was written after the version `as_of` is meant for the next Node."""
        for key, version in self._present.items():
            written = version.resource_version
            if version.node == node and written.isdecimal() and int(written) <= as_of:
                self._orphans[key] = version
                self.forget(key)
                self._due.set()

    def begin_term(self) -> None:
        self._sweep_at = time.monotonic()
        self._due.set()

    async def collect(
        self, cluster: Cluster, nodes: Container[str], may_write: Callable[[], bool]
    ) -> None:
        while True:
            await wait_at_most(self._due.wait(), max(self._sweep_at - time.monotonic(), _RETRY))
            self._due.clear()
            self._orphans = {k: one for k, one in self._orphans.items() if self._is_present(k, one)}
            try:
                if time.monotonic() >= self._sweep_at and may_write():
                    await self._sweep(cluster, nodes)
                    self._sweep_at = time.monotonic() + _SWEEP_PERIOD
                for key, version in list(self._orphans.items()):
                    if may_write():
                        await _delete(cluster, key, version)
                        self._orphans.pop(key, None)
            except ApiError as error:
                if self._said.is_new(error.status):
                    log.warning("cannot delete the NodeFeatures of deleted Nodes: %s", error)
                await asyncio.sleep(_RETRY)
                self._due.set()

    async def _sweep(self, cluster: Cluster, nodes: Container[str]) -> None:
        """Find the objects of Nodes that went while no master looked."""
        for key, version in list(self._present.items()):
            # The watch of Nodes may be behind, so the API server is asked too.
            if version.node not in nodes and await get(cluster, f"{NODES}/{version.node}") is None:
                self._orphans[key] = version

    def _is_present(self, key: _Key, version: _Version) -> bool:
        return self._present.get(key) == version

    def _parse_and_note(self, found: Object) -> ThirdParty | None:
        meta = found.metadata
        key = (meta.namespace, meta.name)
        self._present.pop(key, None)
        # A finalizer can keep a deleted object until a new Node has the old one's name.
        if meta.deletion_timestamp:
            return None
        if node := meta.labels.get(f"{NFD}node-name"):
            version = self._present[key] = _Version(node, meta.uid, meta.resource_version)
            if self._orphans.get(key) == version:
                return None
        return parse_third_party(found, self._our_namespace)


async def _delete(cluster: Cluster, key: _Key, version: _Version) -> None:
    namespace, name = key
    path = f"{NFD_API}/namespaces/{namespace}/nodefeatures/{name}"
    # An object that its author has written again since then stays.
    unchanged = {"uid": version.uid, "resourceVersion": version.resource_version}
    try:
        await cluster.call("DELETE", path, {"preconditions": unchanged})
    except ApiError as error:
        if not (error.is_not_found or error.status == 409):
            raise
    else:
        log.info("deleted NodeFeature %s/%s, since node %s is gone", namespace, name, version.node)
