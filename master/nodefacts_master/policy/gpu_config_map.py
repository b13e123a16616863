"""The device plugin's ConfigMap, followed in its own namespace, from where it cannot be mounted."""

import asyncio
import logging
from collections.abc import Callable

import msgspec

from nodefacts_core.base.errors import BadInput
from nodefacts_core.config.device_plugin import GpuConfigs
from nodefacts_master.policy.files import parse_gpu_map
from nodefacts_master.policy.nfd_objects import Metadata
from nodefacts_runtime.kube.cluster import ApiError, Cluster, WatchSpec
from nodefacts_runtime.kube.mirror import Seen, WatchMirror

log = logging.getLogger(__name__)


class _ConfigMap(msgspec.Struct):
    metadata: Metadata
    data: dict[str, str] = {}


class _Data(WatchMirror[str, dict[str, str]]):
    def _read(self, item: msgspec.Raw) -> Seen[str, dict[str, str]]:
        found = msgspec.json.decode(item, type=_ConfigMap)
        return Seen(found.metadata.name, found.metadata.resource_version, found.data)


class GpuConfigMap:
    """The last good value. Until there is one, the labels that depend on it stay as they are."""

    def __init__(self, title: str, on_change: Callable[[], None]) -> None:
        self._title, self._on_change = title, on_change
        self._data = _Data(lambda _, after: self._take(after))
        self.error = ""
        self.value = GpuConfigs(unavailable=f"the ConfigMap {title} has not been read yet")
        self.tried = asyncio.Event()

    async def follow(self, cluster: Cluster, tuning: Callable[[], tuple[int, float]]) -> None:
        namespace, _, name = self._title.partition("/")
        # The field selector lets a Role grant this one object alone.
        path = f"/api/v1/namespaces/{namespace}/configmaps?fieldSelector=metadata.name%3D{name}"

        def on_state(error: ApiError | None) -> None:
            if error and error.status == 403:
                self.tried.set()

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(
                cluster.follow(WatchSpec(path, self._data, tuning, on_state=on_state))
            )
            await self._data.listed.wait()
            if not self._data.items:
                self._take(None)
            self.tried.set()

    def _take(self, data: dict[str, str] | None) -> None:
        try:
            self.value, self.error = self._parsed(data), ""
        except BadInput as error:
            self.error = str(error)
            log.error("%s. GPU labels keep the config that they were made with", error)
            if self.value.unavailable:
                self.value = GpuConfigs(unavailable=self.error)
        self._on_change()

    def _parsed(self, data: dict[str, str] | None) -> GpuConfigs:
        if data is None:
            raise BadInput(f"there is no ConfigMap {self._title}; make it, or correct its name")
        files = [(f"{self._title}/{key}", text.encode()) for key, text in data.items()]
        configs, warnings = parse_gpu_map(files)
        for warning in warnings:
            log.warning("%s", warning)
        return configs
