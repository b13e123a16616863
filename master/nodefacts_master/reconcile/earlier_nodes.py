"""Nodes as they were before a hand edit, or before their deletion, while their agents are away.

A follower keeps them too, since an edit may come between two leaders.
"""

import time
from typing import NamedTuple

from nodefacts_core.node.model import LabelledNode
from nodefacts_core.reconcile.restoring import edited_keys, has_same_records

# By then a leader has had the agent's report, or the agent is gone.
_LIFE = 120


class _Kept(NamedTuple):
    node: LabelledNode
    since: float


class EarlierNodes:
    def __init__(self) -> None:
        # The oldest comes first.
        self._kept: dict[str, _Kept] = {}

    def names(self) -> list[str]:
        return list(self._kept)

    def get(self, name: str) -> LabelledNode | None:
        kept = self._kept.get(name)
        return kept.node if kept and time.monotonic() < kept.since + _LIFE else None

    def node_changed(self, before: LabelledNode, after: LabelledNode) -> None:
        if not has_same_records(before, after):
            self._kept.pop(after.name, None)
        elif edited_keys(before, after) and not self.get(after.name):
            self._keep(before)

    def node_gone(self, node: LabelledNode) -> None:
        self._keep(self.get(node.name) or node)

    def _keep(self, node: LabelledNode) -> None:
        self._kept.pop(node.name, None)
        self._kept[node.name] = _Kept(node, time.monotonic())
        while not self.get(oldest := next(iter(self._kept))):
            del self._kept[oldest]
