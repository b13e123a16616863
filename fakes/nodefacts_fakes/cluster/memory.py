"""Nodes in memory, so that the demo needs no API server. Tests use a real one."""

import asyncio
from typing import Any

import msgspec

from nodefacts_runtime.kube.clock import ClusterClock
from nodefacts_runtime.kube.cluster import NODES, ApiError, Sink, WatchSpec


class MemoryCluster:
    def __init__(self, nodes: list[dict[str, Any]]) -> None:
        self.nodes = {node["metadata"]["name"]: node for node in nodes}
        self._sinks: list[Sink] = []
        self._version, self.clock = 1, ClusterClock()
        for name, node in self.nodes.items():
            node["metadata"] |= {"uid": f"uid-{name}", "resourceVersion": "1"}

    async def call(self, method: str, path: str, body: Any = None, timeout: float = 10) -> bytes:
        if method == "POST" and path.endswith("/events"):
            return b"{}"
        name = path.partition("?")[0].removeprefix(f"{NODES}/").removesuffix("/status")
        if name not in self.nodes:
            raise ApiError(404, f"{path} is not found")
        if method == "PATCH":
            self.patch(name, body)
        return msgspec.json.encode(self.nodes[name])

    async def follow(self, spec: WatchSpec) -> None:
        if spec.path == NODES:
            self._sinks.append(spec.sink)
            spec.sink.replace([_raw(node) for node in self.nodes.values()])
        else:
            spec.sink.replace([])
        await asyncio.Event().wait()

    def patch(self, name: str, patch: dict[str, Any]) -> None:
        version = self.nodes[name]["metadata"]["resourceVersion"]
        if patch["metadata"].get("resourceVersion", version) != version:
            raise ApiError(409, f"node {name} has changed")
        node = self.nodes[name] = _merged(self.nodes[name], patch)
        self._version += 1
        node["metadata"]["resourceVersion"] = str(self._version)
        for sink in self._sinks:
            sink.update(_raw(node))


def _raw(node: dict[str, Any]) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(node))


def _merged(target: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    both = (target or {}) | {key: _merged((target or {}).get(key), patch[key]) for key in patch}
    return {key: value for key, value in both.items() if value is not None}
