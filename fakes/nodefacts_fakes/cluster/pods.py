"""What a kubelet does to pod objects, so that the lab's pods show as Running. Nothing is run."""

import asyncio
import itertools
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from nodefacts_core.kube.resources import GPU, UNIT, thousandths
from nodefacts_runtime.kube.cluster import ApiError, Cluster, Sink, WatchSpec

_MOST_GPUS = 64


class PodName(NamedTuple):
    namespace: str
    name: str


class PodStatuses(Sink):
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._pods: asyncio.Queue[Any] = asyncio.Queue()
        # The indexes of the NVIDIA GPUs that each node's pods have. The lowest are given first.
        self.gpus: defaultdict[str, dict[PodName, list[int]]] = defaultdict(dict)

    def update(self, item: msgspec.Raw) -> None:
        pod = msgspec.json.decode(item)
        if not pod["spec"].get("nodeName"):
            return
        self._pods.put_nowait(pod)
        given = self.gpus[pod["spec"]["nodeName"]]
        if pod["status"]["phase"] in ("Succeeded", "Failed"):
            given.pop(_name_of(pod), None)
        elif _name_of(pod) not in given and (asked := _gpus_asked_by(pod)):
            taken = {index for indexes in given.values() for index in indexes}
            free = (index for index in itertools.count() if index not in taken)
            given[_name_of(pod)] = list(itertools.islice(free, min(asked, _MOST_GPUS)))

    def delete(self, item: msgspec.Raw) -> None:
        pod = msgspec.json.decode(item)
        self.gpus[pod["spec"].get("nodeName", "")].pop(_name_of(pod), None)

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


def _name_of(pod: Any) -> PodName:
    return PodName(pod["metadata"]["namespace"], pod["metadata"]["name"])


def _gpus_asked_by(pod: Any) -> int:
    limits = (one.get("resources", {}).get("limits", {}) for one in pod["spec"]["containers"])
    return sum(thousandths(one.get(GPU, "0")) for one in limits) // UNIT
