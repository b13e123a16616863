"""Kubernetes Events. They are a courtesy, so they never hold up or fail a Node's patch."""

import asyncio
import hashlib
import logging
import time
from collections.abc import Mapping
from typing import Any

from nodefacts_core.base.once import Once
from nodefacts_core.base.text import printable, timestamp
from nodefacts_core.kube.objects import Meta
from nodefacts_runtime.kube.cluster import ApiError, Cluster

log = logging.getLogger(__name__)

_ATTEMPTS = 4
# A change across the cluster must not become thousands of requests at once.
_PAUSE = 0.05


def reference_to(api_version: str, kind: str, meta: Meta) -> dict[str, str]:
    about = {"apiVersion": api_version, "kind": kind, "name": meta.name, "uid": meta.uid}
    return about | ({"namespace": meta.namespace} if meta.namespace else {})


class Events:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._waiting: asyncio.Queue[dict[str, Any]] = asyncio.Queue(500)
        self._sent = Once(10_000)
        self._said = Once(1)

    def warn(self, about: Mapping[str, str], reason: str, message: str, occasion: str) -> None:
        """The Event is named after its occasion, so that not even a restart repeats it."""
        suffix = hashlib.sha256(f"{about['uid']} {reason} {occasion}".encode()).hexdigest()[:16]
        name = f"{about['name'][:200].rstrip('.-')}.{suffix}"
        if self._waiting.full() or not self._sent.is_new(name):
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
        self._waiting.put_nowait(event)

    async def run(self) -> None:
        while True:
            await self._send(await self._waiting.get())
            await asyncio.sleep(_PAUSE)

    async def _send(self, event: dict[str, Any]) -> None:
        path = f"/api/v1/namespaces/{event['metadata']['namespace']}/events"
        for attempt in range(_ATTEMPTS):
            try:
                await self._cluster.call("POST", path, event)
                return
            except ApiError as error:
                if error.status == 409:
                    return
                if self._said.is_new(str(error)):
                    log.warning("cannot record an Event: %s", error)
                if 400 <= error.status < 429:
                    return
                await asyncio.sleep(max(2**attempt / 2, error.retry_after))
