"""A cache that forgets the least recently used entries once they weigh too much."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

V = TypeVar("V")


class Cache(Generic[V]):
    def __init__(self, capacity: int) -> None:
        self._entries: OrderedDict[Hashable, tuple[V, int]] = OrderedDict()
        self._room = capacity

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Hashable) -> V | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        self._entries.move_to_end(key)
        return entry[0]

    def discard(self, is_stale: Callable[[Any], bool]) -> None:
        for key in list(filter(is_stale, self._entries)):
            self._room += self._entries.pop(key)[1]

    def put(self, key: Hashable, value: V, weight: int) -> None:
        if key in self._entries:
            self._room += self._entries.pop(key)[1]
        self._entries[key] = (value, weight)
        self._room -= weight
        while self._room < 0 and len(self._entries) > 1:
            self._room += self._entries.popitem(last=False)[1][1]
