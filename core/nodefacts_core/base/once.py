"""Saying a thing once, although it happens again and again."""

from collections.abc import Hashable

from nodefacts_core.base.cache import Cache


class Once:
    """Remembers the last `capacity` things. With 1, a thing is new whenever it differs."""

    def __init__(self, capacity: int = 1000) -> None:
        self._capacity = capacity
        self.reset()

    def is_new(self, thing: Hashable) -> bool:
        if self._seen.get(thing):
            return False
        self._seen.put(thing, True, 1)
        return True

    def reset(self) -> None:
        self._seen: Cache[bool] = Cache(self._capacity)
