"""Waiting for device plugins to follow the labels.

A workload without a selector is stranded only once the resource has gone from the node too.
"""

import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nodefacts_core.node.label_changes import LabelChange
from nodefacts_core.node.model import as_schedulable
from nodefacts_core.waiting.described import is_of_resources, offers_what_has_gone
from nodefacts_master.reconcile.fleet import Fleet

# A device plugin has so many seconds to follow a change of the labels.
_PATIENCE = 1800


class _Lag(NamedTuple):
    """Changes that have taken a GPU resource out of a node's labels, while the node offers it."""

    changes: list[LabelChange]
    until: float


class PluginLags:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self.by_node: dict[str, _Lag] = {}

    def note(self, changes: Iterable[LabelChange]) -> None:
        for change in filter(is_of_resources, changes):
            if self._is_behind(change.node, [change]):
                earlier = self.by_node[change.node].changes if change.node in self.by_node else []
                # A change replaces an earlier one of the same keys, so a flapping node keeps few.
                kept = [one for one in earlier if one.values.keys() != change.values.keys()]
                self.by_node[change.node] = _Lag([*kept, change], time.monotonic() + _PATIENCE)

    def take_followed(self, name: str) -> list[LabelChange]:
        """Gives the node's changes once its plugin has followed them, and forgets them then."""
        lag = self.by_node[name]
        is_late = time.monotonic() > lag.until
        if not is_late and self._is_behind(name, lag.changes):
            return []
        del self.by_node[name]
        return [] if is_late else lag.changes

    def _is_behind(self, name: str, changes: Sequence[LabelChange]) -> bool:
        node = self._fleet.nodes.get(name)
        return node is not None and offers_what_has_gone(as_schedulable(node), changes)
