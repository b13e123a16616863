"""The cluster as the placer's watches, and the answers to its own writes, show it."""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import suppress
from typing import Any, Generic, TypeVar

import msgspec

from nodefacts_core.kube.objects import Meta, Part, Pod, SchedulableNode
from nodefacts_core.kube.resources import requests_of
from nodefacts_core.placement.gangs import JOB_NAME, Record, claimed_node
from nodefacts_placer.crds import API, CLUSTER_TOPOLOGIES
from nodefacts_runtime.kube.cluster import NODES, Cluster, WatchSpec

ObjectKey = tuple[str, str]


class Custom(Part, frozen=True):
    metadata: Meta
    spec: Any = None
    status: dict[str, Any] = {}  # noqa: RUF012

    def as_json(self) -> dict[str, Any]:
        return {"metadata": msgspec.to_builtins(self.metadata), "spec": self.spec}

    def records(self) -> dict[str, Record]:
        records = {}
        for key, found in (self.status.get("gangs") or {}).items():
            with suppress(msgspec.ValidationError):
                records[key] = msgspec.convert(found, Record)
        return records


T = TypeVar("T", SchedulableNode, Pod, Custom)


class Mirror(Generic[T]):
    """The objects of one kind. `slim` gives what is worth keeping of each, or None."""

    def __init__(
        self,
        kind: type[T],
        on_change: Callable[[T | None, T | None], None],
        slim: Callable[[T], T | None] = lambda found: found,
    ) -> None:
        self.items: dict[ObjectKey, T] = {}
        self.listed = asyncio.Event()
        # How far the watch has come.
        self.version = 0
        self._decoder: msgspec.json.Decoder[T] = msgspec.json.Decoder(kind)
        self._on_change: Callable[[T | None, T | None], None] = on_change
        self._slim: Callable[[T], T | None] = slim

    def replace(self, items: Sequence[msgspec.Raw]) -> None:
        # Versions go back when etcd is restored.
        gone, self.version = set(self.items), 0
        for found in map(self._decoder.decode, items):
            gone.discard(key_of(found))
            self.version = max(self.version, version_of(found))
            self._set(key_of(found), self._slim(found))
        for key in gone:
            self._set(key, None)
        self.listed.set()

    def update(self, item: msgspec.Raw) -> None:
        found = self._decoder.decode(item)
        self.version = version_of(found)
        if not self._is_behind(found):
            self._set(key_of(found), self._slim(found))

    def delete(self, item: msgspec.Raw) -> None:
        found = self._decoder.decode(item)
        self.version = version_of(found)
        if not self._is_behind(found):
            self._set(key_of(found), None)

    def observe(self, answer: bytes) -> T:
        """Take in the answer to a request. The watch may be ahead of it, or behind."""
        found = self._decoder.decode(answer)
        if key_of(found) in self.items and not self._is_behind(found):
            self._set(key_of(found), self._slim(found))
        return found

    def _is_behind(self, found: T) -> bool:
        known = self.items.get(key_of(found))
        return known is not None and version_of(found) < version_of(known)

    def _set(self, key: ObjectKey, value: T | None) -> None:
        before = self.items.pop(key, None)
        if value is not None:
            self.items[key] = value
        if before != value:
            self._on_change(before, value)


def key_of(found: SchedulableNode | Pod | Custom) -> ObjectKey:
    return found.metadata.namespace, found.metadata.name


def version_of(found: SchedulableNode | Pod | Custom) -> int:
    version = found.metadata.resource_version
    return int(version) if version.isdecimal() else 0


class ClusterCache:
    def __init__(self) -> None:
        self.changed = asyncio.Event()
        self.used: dict[str, Counter[str]] = {}
        self.gang_pods: dict[ObjectKey, Pod] = {}
        self.nodes = Mirror(SchedulableNode, self._wake, _slim_node)
        self.pods = Mirror(Pod, self._pod_changed, _slim_pod)
        self.layers = Mirror(Custom, self._wake)
        self.jobs = Mirror(Custom, self._wake)
        self._mirrors: dict[str, Mirror[Any]] = {
            NODES: self.nodes,
            "/api/v1/pods": self.pods,
            CLUSTER_TOPOLOGIES: self.layers,
            f"{API}/jobnetworktopologies": self.jobs,
        }

    def watches(self, cluster: Cluster) -> Iterator[Coroutine[Any, Any, None]]:
        for path, mirror in self._mirrors.items():
            yield cluster.follow(WatchSpec(path, mirror, lambda: (500, 20), path.startswith(API)))

    async def wait_until_listed(self) -> None:
        for mirror in self._mirrors.values():
            await mirror.listed.wait()

    def _wake(self, *_: object) -> None:
        self.changed.set()

    def _pod_changed(self, before: Pod | None, after: Pod | None) -> None:
        claims = [
            (node, requests_of(p.spec)) if p and (node := claimed_node(p)) else None
            for p in (before, after)
        ]
        if claims[0] != claims[1]:
            self.changed.set()
            if claims[0]:
                self.used[claims[0][0]] -= claims[0][1]
                if not self.used[claims[0][0]]:
                    del self.used[claims[0][0]]
            if claims[1]:
                self.used.setdefault(claims[1][0], Counter()).update(claims[1][1])
        if before and self.gang_pods.pop(key_of(before), None):
            self.changed.set()
        if after and JOB_NAME in after.metadata.labels:
            self.gang_pods[key_of(after)] = after
            self.changed.set()


def _slim_node(node: SchedulableNode) -> SchedulableNode:
    # Without its version, a kubelet's status update is no change.
    meta = msgspec.structs.replace(node.metadata, annotations={}, resource_version="")
    return msgspec.structs.replace(node, metadata=meta)


def _slim_pod(pod: Pod) -> Pod | None:
    meta, spec = pod.metadata, pod.spec
    if JOB_NAME in meta.labels:
        return pod
    if not (node := claimed_node(pod)):
        return None
    # Of other pods, only the room that they take matters.
    sizes = {
        name: getattr(spec, name)
        for name in ("containers", "init_containers", "resources", "overhead")
    }
    return Pod(
        metadata=Meta(name=meta.name, namespace=meta.namespace),
        spec=type(spec)(node_name=node, **sizes),
    )
