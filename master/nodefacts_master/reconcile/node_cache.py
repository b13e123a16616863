"""The Nodes as the watch and our own patches last showed them."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache

import msgspec

from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.ownership import OURS
from nodefacts_proto.convert import shared
from nodefacts_runtime.kube.nodes import decode_node

# Called with the Node before and after. None means that it did not, or does not, exist.
OnChange = Callable[[LabelledNode | None, LabelledNode | None], None]


class NodeCache:
    def __init__(self, on_change: OnChange) -> None:
        self.nodes: dict[str, LabelledNode] = {}
        self.listed = asyncio.Event()
        self._on_change = on_change

    def replace(self, items: Sequence[msgspec.Raw]) -> None:
        gone = set(self.nodes)
        for node in map(decode_node, items):
            gone.discard(node.name)
            self._store(node)
        for name in gone:
            self.forget(name)
        self.listed.set()

    def update(self, item: msgspec.Raw) -> None:
        node = decode_node(item)
        if not self._is_behind(node):
            self._store(node)

    def delete(self, item: msgspec.Raw) -> None:
        node = decode_node(item)
        if not self._is_behind(node):
            self.forget(node.name)

    def observe(self, node: LabelledNode) -> None:
        """Take in the answer to a request. The watch may be ahead of it, or behind."""
        if node.name in self.nodes and not self._is_behind(node):
            self._store(node)

    def forget(self, name: str) -> None:
        if before := self.nodes.pop(name, None):
            self._on_change(before, None)

    def _is_behind(self, node: LabelledNode) -> bool:
        known = self.nodes.get(node.name)
        comparable = known and known.version.isdecimal() and node.version.isdecimal()
        return bool(known and comparable and int(node.version) < int(known.version))

    def _store(self, node: LabelledNode) -> None:
        before = self.nodes.get(node.name)
        if before is not None and before == node:
            self.nodes[node.name] = replace(
                before, version=node.version, written_by_us=node.written_by_us
            )
            return
        labels = {shared(key): shared(value) for key, value in node.labels.items()}
        annotations = {shared(key): _one_copy(key, text) for key, text in node.annotations.items()}
        node = self.nodes[node.name] = replace(node, labels=labels, annotations=annotations)
        self._on_change(before, node)


def _one_copy(key: str, text: str) -> str:
    """Our records are long, and the same on all nodes of one make."""
    return _first_copy(text) if key.startswith(OURS) and len(text) < 16384 else text


@lru_cache(maxsize=512)
def _first_copy(text: str) -> str:
    return text
