"""What the next round of discovery reads, probes and reports. The clock is an argument."""

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, Flag, auto
from typing import NamedTuple

from nodefacts_core.facts.catalog import SOURCES

# One poll in so many reads every device and probes NVML. The others do so only on some signal.
FULL_POLL_EVERY = 10


class ProbeRule(Enum):
    NEVER = auto()
    ON_A_SIGNAL = auto()
    UNLESS_BACKING_OFF = auto()
    ALWAYS = auto()


class Reply(Flag):
    """When the master gets a report that it has asked for, even if nothing has changed."""

    NONE = 0
    AFTER_FILES = auto()
    AFTER_PROBE = auto()


class Round(NamedTuple):
    # These sources are read whole. A poll takes a quick look at all the others too.
    sources: frozenset[str]
    is_poll: bool
    probe: ProbeRule
    reply: Reply


@dataclass(slots=True)
class Schedule:
    # The seconds between two polls. With 0 there are none.
    interval: float = 0
    _polled_at: float = 0
    _quick_polls: int = 0
    _woken: frozenset[str] = frozenset()
    _reply: Reply = Reply.NONE

    def wake(self, sources: Collection[str], reply: Reply = Reply.NONE) -> None:
        self._woken = self._woken.union(sources)
        self._reply |= reply

    def until_poll(self, now: float) -> float | None:
        return self._polled_at + self.interval - now if self.interval else None

    def next(self, now: float) -> Round:
        """Take all that is due, so that a later event belongs to the round after this one."""
        sources, self._woken = self._woken, frozenset()
        reply, self._reply = self._reply, Reply.NONE
        probe = ProbeRule.ALWAYS if "gpu" in sources else None
        is_poll = self.interval > 0 and now >= self._polled_at + self.interval
        if sources >= SOURCES or (is_poll and self._quick_polls + 1 >= FULL_POLL_EVERY):
            self._polled_at, self._quick_polls = now, 0
            return Round(SOURCES, True, probe or ProbeRule.UNLESS_BACKING_OFF, reply)
        if is_poll:
            self._polled_at, self._quick_polls = now, self._quick_polls + 1
            return Round(sources, True, probe or ProbeRule.ON_A_SIGNAL, reply)
        return Round(sources, False, probe or ProbeRule.NEVER, reply)
