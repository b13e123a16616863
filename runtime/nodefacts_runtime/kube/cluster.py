"""What the master needs of a cluster, whether that is an API server or the demo's memory."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import msgspec

from nodefacts_core.base.errors import Failure
from nodefacts_runtime.kube.clock import ClusterClock

NODES = "/api/v1/nodes"
NFD_API = "/apis/nfd.k8s-sigs.io/v1alpha1"


class ApiError(Failure):
    """The API server refused a request. Status 0 means that it was not reached."""

    def __init__(
        self, status: int, message: str, retry_after: float = 0, is_status: bool = True
    ) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        # False when the body was no Kubernetes Status, so a gateway may have written it.
        self.is_status = is_status

    @property
    def is_not_found(self) -> bool:
        return self.status == 404 and self.is_status


class StrategicMerge(dict[str, Any]):
    """The body of a PATCH that is a strategic merge patch."""


class JsonPatch(list[dict[str, Any]]):
    """The body of a PATCH that is a list of operations, as in RFC 6902."""


class MergeOrJsonPatch(dict[str, Any]):
    """A merge patch, with a JSON Patch that makes the same change and conflicts less often."""

    def __init__(self, merge: dict[str, Any], operations: JsonPatch) -> None:
        super().__init__(merge)
        self.operations = operations


class Sink(Protocol):
    """Receives the objects of one kind as JSON."""

    def replace(self, items: Sequence[msgspec.Raw]) -> None:
        for item in items:
            self.update(item)

    def update(self, item: msgspec.Raw) -> None: ...

    def delete(self, item: msgspec.Raw) -> None:
        """A sink that holds no objects has none to drop."""
        return


@dataclass(frozen=True, slots=True)
class WatchSpec:
    path: str
    sink: Sink
    # The page size and the length of one watch, as the configuration has them now.
    tuning: Callable[[], tuple[int, float]]
    # The kind may not be installed. That counts as an empty list until it is.
    optional: bool = False
    # Told of each failure, and with None whenever the sink is current again.
    on_state: Callable[[ApiError | None], None] = lambda _: None
    # This follows such a None for as long as an optional kind is not installed.
    on_missing: Callable[[], None] = lambda: None


class Cluster(Protocol):
    clock: ClusterClock

    async def call(self, method: str, path: str, body: Any = None, timeout: float = 10) -> bytes:
        """Sends one request. PATCH is a JSON merge patch, unless the body's type says otherwise."""

    async def follow(self, spec: WatchSpec) -> None:
        """Keep the sink current, for ever."""


@contextmanager
def tolerating(*statuses: int) -> Iterator[None]:
    """Go on after the block if one of its requests fails with one of these statuses."""
    try:
        yield
    except ApiError as error:
        if error.status not in statuses:
            raise


async def get(cluster: Cluster, path: str, timeout: float = 10) -> Any:
    """Returns the object at a path, or None if there is none."""
    with tolerating(404):
        return msgspec.json.decode(await cluster.call("GET", path, timeout=timeout))
    return None
