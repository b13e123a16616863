"""From a counter to a state. The clock is an argument."""

import math
from collections import deque
from typing import NamedTuple

_MOST_RISES = 1000
# An alarm stays in the facts for this long, so that a busy master sees it. The master then keeps
# its fault for the check's quiet time.
HOLD = 60.0


class _Sample(NamedTuple):
    value: float
    at: float


class _Rise(NamedTuple):
    amount: float
    start: float
    end: float


class Trend:
    """The first value proves nothing, since it may be years old or stuck at its maximum."""

    __slots__ = ("_alarmed_at", "_hold", "_last", "_rises", "_window")

    def __init__(self, window: float, hold: float = HOLD) -> None:
        self._window, self._hold = window, hold
        self._last: _Sample | None = None
        self._rises: deque[_Rise] | None = None
        self._alarmed_at = -math.inf

    def is_alarming(self, value: float | None, limit: float, now: float) -> bool:
        """The alarm lasts from a rise of over `limit` in the window until its hold ends."""
        if value is not None:
            last, self._last = self._last, _Sample(value, now)
            if last and value < last.value:
                # The counter was reset, by a person or along with its device.
                self._rises, self._alarmed_at = None, -math.inf
            elif last and value > last.value:
                total = self._total_with(_Rise(value - last.value, last.at, now))
                if total > limit:
                    self._alarmed_at = now
        return now - self._alarmed_at < self._hold

    def _total_with(self, latest: _Rise) -> float:
        rises = self._rises = self._rises or deque(maxlen=_MOST_RISES)
        rises.append(latest)
        opens = latest.end - self._window
        while rises[0].end < opens:
            rises.popleft()
        return sum(_part_after(rise, opens) for rise in rises)


def _part_after(rise: _Rise, moment: float) -> float:
    """A rise is taken to be even between its two samples, however far apart they are."""
    if rise.start >= moment:
        return rise.amount
    return rise.amount * (rise.end - moment) / (rise.end - rise.start)
