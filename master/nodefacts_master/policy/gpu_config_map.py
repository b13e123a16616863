"""The device plugin's ConfigMap, followed in its own namespace, from where it cannot be mounted."""

import asyncio
import logging
from collections.abc import Callable, Mapping
from dataclasses import replace

from nodefacts_core.base.errors import BadInput
from nodefacts_core.config.device_plugin import GpuConfigs
from nodefacts_core.config.plugin_setup import PluginSetup, setup_of_daemon_set
from nodefacts_master.policy.files import parse_gpu_map
from nodefacts_master.policy.nfd_objects import Object, Objects
from nodefacts_runtime.kube.cluster import ApiError, Cluster, WatchSpec
from nodefacts_runtime.reloading import refusal_of

log = logging.getLogger(__name__)


class GpuConfigMap:
    """It keeps the last good value. Until there is one, the labels that depend on it stay."""

    def __init__(self, title: str, on_change: Callable[[], None]) -> None:
        self._title, self._on_change = title, on_change
        self._data = Objects(lambda found: found.data, lambda _, after: self._take(after))
        self.error = ""
        self._files = GpuConfigs(unavailable=f"the ConfigMap {title} has not been read yet")
        self._setup = PluginSetup()
        self.tried = asyncio.Event()

    @property
    def value(self) -> GpuConfigs:
        return replace(self._files, setup=self._setup)

    def setup_in(self, daemon_set: Object) -> PluginSetup | None:
        """How a DaemonSet chooses among these files, if it does."""
        namespace, _, name = self._title.partition("/")
        meta = daemon_set.metadata
        if meta.namespace != namespace:
            return None
        try:
            return setup_of_daemon_set(daemon_set.body(), name, f"DaemonSet {meta.name}")
        except BadInput as error:
            log.warning("%s. Its settings are not used for GPU labels", error)
            return None

    def take_setups(self, by_daemon_set: Mapping[str, PluginSetup]) -> None:
        """With no DaemonSet the last setup stays, since an upgrade may replace them all."""
        if by_daemon_set and (setup := by_daemon_set[min(by_daemon_set)]) != self._setup:
            log.info("nodes choose their GPU config as DaemonSet %s does", min(by_daemon_set))
            self._setup = setup
            self._on_change()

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
            self._files, self.error = self._parsed(data), ""
        except Exception as error:
            self.error = refusal_of(error, f"the ConfigMap {self._title}")
            log.error("%s. GPU labels keep the config that they were made with", self.error)
            if self._files.unavailable:
                self._files = GpuConfigs(unavailable=self.error)
        self._on_change()

    def _parsed(self, data: dict[str, str] | None) -> GpuConfigs:
        if data is None:
            raise BadInput(f"there is no ConfigMap {self._title}; make it, or correct its name")
        files = [(f"{self._title}/{key}", text.encode()) for key, text in data.items()]
        configs, warnings = parse_gpu_map(files)
        for warning in warnings:
            log.warning("%s", warning)
        return configs
