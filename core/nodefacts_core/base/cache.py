"""A cache that forgets the least recently used entries once they weigh too much."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, Generic, NamedTuple, TypeVar

V = TypeVar("V")


class _Weighed(NamedTuple, Generic[V]):
    value: V
    weight: int


class Cache(Generic[V]):
    def __init__(self, capacity: int) -> None:
        self._entries: OrderedDict[Hashable, _Weighed[V]] = OrderedDict()
        self._room = capacity

    def get(self, key: Hashable) -> V | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        self._entries.move_to_end(key)
        return entry.value

    def pop(self, key: Hashable) -> V | None:
        if (entry := self._entries.pop(key, None)) is None:
            return None
        self._room += entry.weight
        return entry.value

    def discard(self, is_stale: Callable[[Any], bool]) -> None:
        for key in list(filter(is_stale, self._entries)):
            self._room += self._entries.pop(key).weight

    def put(self, key: Hashable, value: V, weight: int) -> None:
        self.pop(key)
        self._entries[key] = _Weighed(value, weight)
        self._room -= weight
        while self._room < 0 and len(self._entries) > 1:
            _, oldest = self._entries.popitem(last=False)
            self._room += oldest.weight


def sharing(texts: int) -> Callable[[str], str]:
    """A function that gives one copy of a text to all its users, for so many recent texts.

    `sys.intern` would do the same, but some Pythons never free what is interned.
    """
    return lru_cache(maxsize=texts)(lambda text: text)
