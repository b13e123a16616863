"""The ledger's objects, as the watch and our own writes last showed them."""

from collections.abc import Callable

import msgspec

from nodefacts_core.base.cache import Cache
from nodefacts_core.ledger.episode import Episode, Metadata, read_episode
from nodefacts_runtime.kube.mirror import Seen, WatchMirror


class _Named(msgspec.Struct):
    metadata: Metadata


class EpisodeMirror(WatchMirror[str, Episode]):
    def __init__(self, on_open_one: Callable[[str], None]) -> None:
        """The function gets the node of an episode that is open or was, since that may be wrong."""
        super().__init__(self._changed)
        self._on_open_one = on_open_one
        self.by_node: dict[str, dict[str, Episode]] = {}
        # These were deleted when closed. A record that still names one does not bring it back.
        self.deleted: Cache[bool] = Cache(5000)

    def _read(self, item: msgspec.Raw) -> Seen[str, Episode]:
        episode = read_episode(item)
        metadata = (episode or msgspec.json.decode(item, type=_Named)).metadata
        return Seen(metadata.name, metadata.resource_version, episode)

    def _changed(self, before: Episode | None, after: Episode | None) -> None:
        if before:
            del self.by_node[before.spec.node][before.name]
            if not self.by_node[before.spec.node]:
                del self.by_node[before.spec.node]
            if not (after or before.is_open):
                self.deleted.put(before.name, True, 1)
        if after:
            self.by_node.setdefault(after.spec.node, {})[after.name] = after
        for episode in (before, after):
            if episode and episode.is_open:
                self._on_open_one(episode.spec.node)
