"""Sorting things into groups, and finding the commonest."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

K = TypeVar("K")
T = TypeVar("T")


def group_by(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    return lists_by_key((key(item), item) for item in items)


def lists_by_key(pairs: Iterable[tuple[K, T]]) -> dict[K, list[T]]:
    lists: dict[K, list[T]] = {}
    for key, item in pairs:
        lists.setdefault(key, []).append(item)
    return lists


def commonest(counts: Mapping[str, int]) -> str:
    """Of equally common names the first in order wins, so that every master chooses the same."""
    return min(counts, key=lambda name: (-counts[name], name), default="")
