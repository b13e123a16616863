"""What a kubelet does to pod objects, so that the lab's pods show as Running. Nothing is run."""

import asyncio
from contextlib import suppress
from typing import Any

import msgspec

from nodefacts_runtime.kube.cluster import ApiError, Cluster, Sink, WatchSpec


class PodStatuses(Sink):
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._pods: asyncio.Queue[Any] = asyncio.Queue()

    def update(self, item: msgspec.Raw) -> None:
        if (pod := msgspec.json.decode(item))["spec"].get("nodeName"):
            self._pods.put_nowait(pod)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(
                self._cluster.follow(WatchSpec("/api/v1/pods", self, lambda: (500, 60)))
            )
            while True:
                with suppress(ApiError):
                    await self._advance(await self._pods.get())

    async def _advance(self, pod: Any) -> None:
        meta = pod["metadata"]
        path = f"/api/v1/namespaces/{meta['namespace']}/pods/{meta['name']}"
        if meta.get("deletionGracePeriodSeconds"):
            await self._cluster.call("DELETE", f"{path}?gracePeriodSeconds=0")
        elif pod["status"]["phase"] == "Pending":
            ready = [{"type": kind, "status": "True"} for kind in ("PodScheduled", "Ready")]
            started = {"imageID": "", "ready": True, "restartCount": 0, "state": {"running": {}}}
            containers = [
                {"name": c["name"], "image": c["image"], **started}
                for c in pod["spec"]["containers"]
            ]
            status = {"phase": "Running", "conditions": ready, "containerStatuses": containers}
            await self._cluster.call("PATCH", f"{path}/status", {"status": status})
