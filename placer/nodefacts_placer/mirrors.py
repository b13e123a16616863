"""What the placer keeps of each kind of object that it watches."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

import msgspec

from nodefacts_core.base.cache import Cache
from nodefacts_core.kube.objects import Meta, Part, Pod, PodSpec
from nodefacts_core.placement.gangs import JOB_NAME, claimed_node
from nodefacts_core.placement.records import Stored, read_records
from nodefacts_runtime.kube.mirror import Seen, WatchMirror

# A namespace and a name.
ObjectKey = tuple[str, str]


class Custom(Part, frozen=True):
    metadata: Meta
    spec: Any = None
    status: Any = None

    def as_json(self) -> dict[str, Any]:
        return {"metadata": msgspec.to_builtins(self.metadata), "spec": self.spec}

    def stored(self) -> Stored:
        return read_records(self.status.get("gangs") if isinstance(self.status, dict) else None)

    @property
    def workers(self) -> int:
        """A workerNum that is not a number counts as 0."""
        number = self.spec.get("workerNum") if isinstance(self.spec, dict) else None
        return number if isinstance(number, int) else 0


class Versioned(Part, frozen=True):
    """An object of which only its changes matter."""

    metadata: Meta


class HasMetadata(Protocol):
    @property
    def metadata(self) -> Meta: ...


T = TypeVar("T", bound=HasMetadata)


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


class PodMirror(Mirror[Pod]):
    """Besides the pods, it remembers the gangs' pods that it has seen end without a node."""

    def __init__(self, on_change: Callable[[Pod | None, Pod | None], None]) -> None:
        super().__init__(Pod, on_change, _slim_pod)
        self._never_bound: Cache[bool] = Cache(10_000)

    def was_never_bound(self, uid: str) -> bool:
        return bool(self._never_bound.get(uid))

    def delete(self, item: msgspec.Raw) -> None:
        # The event holds the pod's last state. A pod that a new list lacks may have been bound.
        self._note_the_end(self._decoder.decode(item))
        super().delete(item)

    def _to_store(self, before: Pod | None, value: Pod) -> Pod:
        if value.finished or value.metadata.deletion_timestamp:
            self._note_the_end(value)
        return value

    def _note_the_end(self, pod: Pod) -> None:
        if JOB_NAME in pod.metadata.labels and not pod.spec.node_name:
            self._never_bound.put(pod.metadata.uid, True, 1)


def key_of(found: HasMetadata) -> ObjectKey:
    return found.metadata.namespace, found.metadata.name


def version_of(found: HasMetadata) -> int:
    version = found.metadata.resource_version
    return int(version) if version.isdecimal() else 0


def _slim_pod(pod: Pod) -> Pod | None:
    meta, spec = pod.metadata, pod.spec
    if JOB_NAME in meta.labels:
        return pod
    if not (node := claimed_node(pod)):
        return None
    # Of other pods, only the room that they take matters.
    sizes = PodSpec(
        node_name=node,
        containers=spec.containers,
        init_containers=spec.init_containers,
        resources=spec.resources,
        overhead=spec.overhead,
    )
    return Pod(metadata=Meta(name=meta.name, namespace=meta.namespace, uid=meta.uid), spec=sizes)
