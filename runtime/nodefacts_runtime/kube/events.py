"""Kubernetes Events. They are a courtesy, so they never hold up or fail a Node's patch."""

import asyncio
import hashlib
import logging
import time
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from nodefacts_core.base.once import Once
from nodefacts_core.base.text import printable, timestamp
from nodefacts_core.kube.objects import Meta
from nodefacts_runtime.kube.cluster import ApiError, Cluster

log = logging.getLogger(__name__)

_ATTEMPTS = 4
# A change across the cluster must not become thousands of requests at once.
_PAUSE, _PAUSE_FOR_PODS = 0.05, 0.01
# So many may wait. A pod's Event is the only word that its owner gets, so those have more room.
_ROOM, _ROOM_FOR_PODS = 500, 10_000


def reference_to(api_version: str, kind: str, meta: Meta) -> dict[str, str]:
    about = {"apiVersion": api_version, "kind": kind, "name": meta.name, "uid": meta.uid}
    return about | ({"namespace": meta.namespace} if meta.namespace else {})


class Events:
    def __init__(
        self, cluster: Cluster, on_drop: Callable[[], None] = lambda: None, room: int = _ROOM
    ) -> None:
        self._cluster, self._on_drop, self._room = cluster, on_drop, room
        self._for_pods: deque[dict[str, Any]] = deque()
        self._for_others: deque[dict[str, Any]] = deque()
        self._due = asyncio.Event()
        self._sent = Once(10_000)
        self._said = Once(1)

    def warn(self, about: Mapping[str, str], reason: str, message: str, occasion: str) -> None:
        """The Event is named after its occasion, so that not even a restart repeats it."""
        suffix = hashlib.sha256(f"{about['uid']} {reason} {occasion}".encode()).hexdigest()[:16]
        name = f"{about['name'][:200].rstrip('.-')}.{suffix}"
        is_for_a_pod = about["kind"] == "Pod"
        waiting = self._for_pods if is_for_a_pod else self._for_others
        if len(waiting) >= (_ROOM_FOR_PODS if is_for_a_pod else self._room):
            self._on_drop()
            return
        if not self._sent.is_new(name):
            return
        now = timestamp(time.time())
        event = {
            "metadata": {"name": name, "namespace": about.get("namespace", "default")},
            "involvedObject": dict(about),
            "type": "Warning",
            "reason": reason,
            "message": printable(message)[:1000],
            "source": {"component": "nodefacts"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        waiting.append(event)
        self._due.set()

    async def run(self) -> None:
        while True:
            await self._due.wait()
            self._due.clear()
            while waiting := self._for_pods or self._for_others:
                if not await self._send(waiting.popleft()):
                    self._on_drop()
                await asyncio.sleep(_PAUSE_FOR_PODS if self._for_pods else _PAUSE)

    async def _send(self, event: dict[str, Any]) -> bool:
        """Returns whether the API server has the Event now."""
        path = f"/api/v1/namespaces/{event['metadata']['namespace']}/events"
        for attempt in range(_ATTEMPTS):
            try:
                await self._cluster.call("POST", path, event)
                return True
            except ApiError as error:
                if error.status == 409:
                    return True
                if self._said.is_new(str(error)):
                    log.warning("cannot record an Event: %s", error)
                if 400 <= error.status < 429:
                    break
                await asyncio.sleep(max(2**attempt / 2, error.retry_after))
        return False
