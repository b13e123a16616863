"""A kind of custom object that the master writes beside the Nodes, and that no label needs."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

import msgspec

from nodefacts_core.base.once import Once
from nodefacts_master.reconcile.backlog import Backlog
from nodefacts_runtime.kube.cluster import ApiError, Cluster, Sink, WatchSpec

log = logging.getLogger(__name__)

_PAUSE_AFTER_FAILURE = 0.5


class CustomKind:
    """It remembers why its objects cannot be read or written, since its CRD may be missing."""

    def __init__(
        self,
        cluster: Cluster,
        path: str,
        without_crd: str,
        backlog: Backlog,
        may_write: Callable[[], bool],
    ) -> None:
        """`without_crd` is the cause that people are given while the CRD is not installed."""
        self._cluster, self._path, self._without_crd = cluster, path, without_crd
        self._backlog, self._may_write = backlog, may_write
        _, _, self._plural = path.rpartition("/")
        self._is_current = False
        self._cannot_read = self._cannot_write = ""
        self._said = Once(1)

    @property
    def problem(self) -> str:
        return self._cannot_read or (self._cannot_write if len(self._backlog) else "")

    async def follow(self, mirror: Sink, tuning: Callable[[], tuple[int, float]]) -> None:
        spec = WatchSpec(self._path, mirror, tuning, True, self._watched, self._missing)
        await self._cluster.follow(spec)

    async def until_writable(self) -> None:
        while not (self._is_current and self._may_write()):
            await asyncio.sleep(_PAUSE_AFTER_FAILURE)

    async def create(self, body: dict[str, Any]) -> bytes:
        return await self._send("POST", self._path, body)

    async def patch(self, body: dict[str, Any]) -> bytes:
        # Nobody applies these objects, and the list of their managers would double their size.
        metadata = body["metadata"] | {"managedFields": [{}]}
        path = f"{self._path}/{metadata['name']}"
        return await self._send("PATCH", path, body | {"metadata": metadata})

    async def failed(self, node: str, error: ApiError) -> None:
        """The node's objects are tried again later."""
        self._backlog.add_later(node)
        # A conflict only means that the watch has yet to bring another's write.
        if error.status == 409:
            return
        self._cannot_write = self.advice(error)
        if self._said.is_new(error.status):
            log.warning("cannot write %s: %s", self._plural, self._cannot_write)
        await asyncio.sleep(max(error.retry_after, _PAUSE_AFTER_FAILURE))

    def advice(self, error: ApiError) -> str:
        if error.status != 403:
            return str(error)
        return f"{error}; give the master's role the rights to {self._plural} that the chart has"

    async def _send(self, method: str, path: str, body: dict[str, Any]) -> bytes:
        if not self._may_write():
            raise ApiError(409, "this master's lease has run out")
        answer = await self._cluster.call(method, path, body)
        self._cannot_write = ""
        return answer

    def _watched(self, error: ApiError | None) -> None:
        if error is None:
            self._cannot_read, self._is_current = "", True
        elif error.status == 403:
            self._cannot_read, self._is_current = self.advice(error), False

    def _missing(self) -> None:
        self._cannot_read, self._is_current = self._without_crd, False


def as_body(value: msgspec.Struct) -> dict[str, Any]:
    return msgspec.json.decode(msgspec.json.encode(value), type=dict[str, Any])
