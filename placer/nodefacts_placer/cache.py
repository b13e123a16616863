"""The cluster as the placer's watches, and the answers to its own writes, show it."""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import msgspec

from nodefacts_core.kube.objects import Meta, Part, Pod, SchedulableNode
from nodefacts_core.placement.gangs import JOB_NAME, Record, claimed_node
from nodefacts_core.placement.slots import needs_of
from nodefacts_placer.crds import API, CLUSTER_TOPOLOGIES
from nodefacts_runtime.kube.cluster import NODES, Cluster, WatchSpec
from nodefacts_runtime.kube.mirror import Seen, WatchMirror

# A namespace and a name.
ObjectKey = tuple[str, str]


class Custom(Part, frozen=True):
    metadata: Meta
    spec: Any = None
    status: dict[str, Any] = {}  # noqa: RUF012

    def as_json(self) -> dict[str, Any]:
        return {"metadata": msgspec.to_builtins(self.metadata), "spec": self.spec}

    def records(self) -> dict[str, Record]:
        records = {}
        gangs = self.status.get("gangs")
        for key, found in gangs.items() if isinstance(gangs, dict) else ():
            with suppress(msgspec.ValidationError):
                records[key] = msgspec.convert(found, Record)
        return records

    @property
    def has_bad_records(self) -> bool:
        gangs = self.status.get("gangs")
        return bool(gangs) and (not isinstance(gangs, dict) or len(gangs) > len(self.records()))

    @property
    def workers(self) -> int:
        """workerNum, or 0 if that is not a number."""
        number = self.spec.get("workerNum") if isinstance(self.spec, dict) else None
        return number if isinstance(number, int) else 0


T = TypeVar("T", bound=SchedulableNode | Pod | Custom)


class Mirror(WatchMirror[ObjectKey, T]):
    """The objects of one kind. `slim` gives what is worth keeping of each, or None."""

    def __init__(
        self,
        kind: type[T],
        on_change: Callable[[T | None, T | None], None],
        slim: Callable[[T], T | None] = lambda found: found,
    ) -> None:
        super().__init__(on_change)
        self._decoder: msgspec.json.Decoder[T] = msgspec.json.Decoder(kind)
        self._slim: Callable[[T], T | None] = slim

    def observe(self, answer: bytes) -> T:
        """Take in the answer to a request."""
        found = self._decoder.decode(answer)
        self._take_answer(self._seen(found))
        return found

    def _read(self, item: msgspec.Raw) -> Seen[ObjectKey, T]:
        return self._seen(self._decoder.decode(item))

    def _seen(self, found: T) -> Seen[ObjectKey, T]:
        return Seen(key_of(found), found.metadata.resource_version, self._slim(found))


def key_of(found: SchedulableNode | Pod | Custom) -> ObjectKey:
    return found.metadata.namespace, found.metadata.name


def version_of(found: SchedulableNode | Pod | Custom) -> int:
    version = found.metadata.resource_version
    return int(version) if version.isdecimal() else 0


class Claim(NamedTuple):
    """The room that one pod takes."""

    node: str
    requests: Counter[str]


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
        old, new = _claim_of(before), _claim_of(after)
        if old != new:
            self.changed.set()
            if old:
                self._release(old)
            if new:
                self._take(new)
        if before and self.gang_pods.pop(key_of(before), None):
            self.changed.set()
        if after and JOB_NAME in after.metadata.labels:
            self.gang_pods[key_of(after)] = after
            self.changed.set()

    def _take(self, claim: Claim) -> None:
        self.used.setdefault(claim.node, Counter()).update(claim.requests)

    def _release(self, claim: Claim) -> None:
        self.used[claim.node] -= claim.requests
        if not self.used[claim.node]:
            del self.used[claim.node]


def _claim_of(pod: Pod | None) -> Claim | None:
    if pod is None or not (node := claimed_node(pod)):
        return None
    return Claim(node, needs_of(pod.spec))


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
