"""The NodeResourceTopology objects, as the watch and our own writes last showed them."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from nodefacts_core.numa.objects import TopologyObject
from nodefacts_runtime.kube.mirror import Seen, WatchMirror


class Stored(NamedTuple):
    """Only a digest is kept, since the master needs to know no more than whether to write."""

    node: str
    digest: bytes


class TopologyMirror(WatchMirror[str, Stored]):
    def __init__(self, on_change: Callable[[str], None]) -> None:
        def changed(before: Stored | None, after: Stored | None) -> None:
            if stored := after or before:
                on_change(stored.node)

        super().__init__(changed)

    def _read(self, item: msgspec.Raw) -> Seen[str, Stored]:
        found = msgspec.json.decode(item, type=TopologyObject)
        name = found.metadata.name
        return Seen(name, found.metadata.resource_version, Stored(name, found.digest()))
