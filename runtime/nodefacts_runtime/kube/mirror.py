"""The objects of one kind, as a watch and the answers to our own requests last showed them."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

import msgspec

K = TypeVar("K")
T = TypeVar("T")


class Seen(NamedTuple, Generic[K, T]):
    """One version of one object."""

    key: K
    resource_version: str
    # What is worth keeping of it. None is nothing.
    value: T | None

    @property
    def version(self) -> int:
        return int(self.resource_version) if self.resource_version.isdecimal() else 0


class WatchMirror(ABC, Generic[K, T]):
    """This Sink calls `on_change` with an object before and after. None means it is absent."""

    def __init__(self, on_change: Callable[[T | None, T | None], None]) -> None:
        self.items: dict[K, T] = {}
        self.listed = asyncio.Event()
        # How far the watch has come.
        self.version = 0
        self._versions: dict[K, int] = {}
        self._on_change = on_change

    @abstractmethod
    def _read(self, item: msgspec.Raw) -> Seen[K, T]: ...

    def _to_store(self, before: T | None, value: T) -> T:
        """A subclass may have the value share memory with what is held already."""
        return value

    def replace(self, items: Sequence[msgspec.Raw]) -> None:
        # A list wins over any version that we hold, since versions go back when etcd is restored.
        gone, self.version = set(self.items), 0
        for seen in map(self._read, items):
            gone.discard(seen.key)
            self.version = max(self.version, seen.version)
            self._set(seen)
        for key in gone:
            self.forget(key)
        self.listed.set()

    def update(self, item: msgspec.Raw) -> None:
        seen = self._read(item)
        self.version = seen.version
        if not self._is_behind(seen):
            self._set(seen)

    def delete(self, item: msgspec.Raw) -> None:
        seen = self._read(item)
        self.version = seen.version
        if not self._is_behind(seen):
            self.forget(seen.key)

    def observe_write(self, answer: bytes) -> None:
        """Takes in the answer to our own write, so that the write is not made twice."""
        if not self._is_behind(seen := self._read(msgspec.Raw(answer))):
            self._set(seen)

    def forget(self, key: K) -> None:
        self._versions.pop(key, None)
        if (before := self.items.pop(key, None)) is not None:
            self._on_change(before, None)

    def _take_answer(self, seen: Seen[K, T]) -> None:
        """The watch may be ahead of the answer to a request, or behind. Only it adds objects."""
        if seen.key in self.items and not self._is_behind(seen):
            self._set(seen)

    def _is_behind(self, seen: Seen[K, T]) -> bool:
        return seen.version < self._versions.get(seen.key, 0)

    def _set(self, seen: Seen[K, T]) -> None:
        if seen.value is None:
            self.forget(seen.key)
            return
        before = self.items.get(seen.key)
        after = self.items[seen.key] = self._to_store(before, seen.value)
        self._versions[seen.key] = seen.version
        if before != after:
            self._on_change(before, after)
