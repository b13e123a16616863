"""Which of our keys someone else has changed on each Node, until they are put back."""

from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import OutputKey
from nodefacts_core.node.ownership import OURS, read_lists


class HandEdits:
    def __init__(self) -> None:
        self._keys: dict[str, set[OutputKey]] = {}

    def note(self, before: LabelledNode, after: LabelledNode) -> None:
        owned = read_lists(before.annotations, OURS)
        if edited := {key for key in owned if before.value(key) != after.value(key)}:
            self._keys.setdefault(after.name, set()).update(edited)

    def is_waiting(self, name: str) -> bool:
        return name in self._keys

    def keys(self, name: str) -> set[OutputKey]:
        return self._keys.get(name, set())

    def take(self, name: str) -> set[OutputKey]:
        return self._keys.pop(name, set())
