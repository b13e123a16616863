"""The Nodes as the watch and our own patches last showed them."""

from dataclasses import replace

import msgspec

from nodefacts_core.base.cache import sharing
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.ownership import HEALTH_RECORD, HISTORY, OURS
from nodefacts_proto.convert import shared
from nodefacts_runtime.kube.mirror import Seen, WatchMirror
from nodefacts_runtime.kube.nodes import decode_node

_first_record = sharing(512)
# The API server keeps the keys and values of labels short, so all of them may be shared.
_first_copy = sharing(4096)


class NodeCache(WatchMirror[str, LabelledNode]):
    def observe(self, node: LabelledNode) -> None:
        """Take in the answer to a request."""
        self._take_answer(Seen(node.name, node.version, node))

    def _read(self, item: msgspec.Raw) -> Seen[str, LabelledNode]:
        node = decode_node(item)
        return Seen(node.name, node.version, node)

    def _to_store(self, before: LabelledNode | None, value: LabelledNode) -> LabelledNode:
        if before is not None and before == value:
            return replace(value, labels=before.labels, annotations=before.annotations)
        labels = {_first_copy(key): _first_copy(text) for key, text in value.labels.items()}
        annotations = {shared(key): _one_copy(key, text) for key, text in value.annotations.items()}
        return replace(value, labels=labels, annotations=annotations)


def _one_copy(key: str, text: str) -> str:
    """Our records are long, and most are the same on all nodes of one class."""
    is_shared = key.startswith(OURS) and key not in (HISTORY, HEALTH_RECORD) and len(text) < 16384
    return _first_record(text) if is_shared else text
