"""One result for all nodes that are alike in the sections that a function reads.

The function is handed each section as it asks for it. So nobody keeps a list of its inputs, from
which an omission would give one node the result of another.
"""

from collections.abc import Callable, Hashable
from typing import Generic, NoReturn, TypeVar

from nodefacts_core.base.cache import Cache
from nodefacts_core.facts.model import ABSENT, Facts, Section

V = TypeVar("V")


class TracedFacts(Facts):
    """Hands out the sections of other facts, by name only, and notes which."""

    __slots__ = ("_source", "read")

    def __init__(self, source: Facts) -> None:
        self._source = source
        self.read: list[str] = []

    def __missing__(self, name: str) -> Section:
        return self.get(name) or ABSENT

    def get(self, name: str) -> Section | None:  # type: ignore[override]
        self.read.append(name)
        return self._source.get(name)

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError("a function with a shared result must read each section as facts[name]")

    __iter__ = __contains__ = __or__ = copy = keys = values = items = _refuse


class Memo(Generic[V]):
    def __init__(self, capacity: int, weigh: Callable[[V], int] = lambda _: 1) -> None:
        self._results: Cache[V] = Cache(capacity)
        self._weigh = weigh
        # Every section that the function has read on any node.
        self._read: tuple[str, ...] = ()

    def result(self, facts: Facts, compute: Callable[[Facts], V], setting: Hashable = None) -> V:
        """`setting` is whatever `compute` depends on besides the facts."""
        if (found := self._results.get(self._key(facts, setting))) is None:
            found = compute(traced := TracedFacts(facts))
            self._read = tuple(dict.fromkeys((*self._read, *traced.read)))
            self._results.put(self._key(facts, setting), found, self._weigh(found))
        return found

    def _key(self, facts: Facts, setting: Hashable) -> Hashable:
        return setting, *(one and _identity(one) for one in map(facts.get, self._read))


def _identity(section: Section) -> Hashable:
    content = section.feature and section.feature.fingerprint
    return content, section.state, section.reason, section.pending, section.code
