"""The order in which agents that have said Hello go on to the check of their tokens.

Thousands arrive together, and the master works on one core. It starts on one of them in each turn
of its event loop, so that a turn stays short and a fault gets through in a few of them.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from nodefacts_core.facts.urgency import Urgency
from nodefacts_runtime.waiting import wait_at_most

# So many token reviews keep a quick API server busy. Each is a TLS connection.
_USUAL_WIDTH = 16
# More start only once a review has taken this long, and then at this interval. So a slow server
# costs its delay once, and not once for each 16 agents.
_SLOW, _INTERVAL = 0.2, 0.005
_WIDEST, _WIDEST_FOR_HEALTH = 256, 320


class Admission:
    def __init__(self) -> None:
        self._waiting: dict[Urgency, deque[asyncio.Future[None]]] = {
            urgency: deque() for urgency in sorted(Urgency, reverse=True)
        }
        # When each was admitted. The oldest comes first.
        self._under_way: dict[asyncio.Future[None], float] = {}
        self._changed = asyncio.Event()

    def __len__(self) -> int:
        return sum(map(len, self._waiting.values()))

    @asynccontextmanager
    async def turn(self, urgency: Urgency) -> AsyncIterator[None]:
        called = asyncio.get_running_loop().create_future()
        # An old agent may have news, so it does not wait behind those that say they have none.
        self._waiting[urgency or Urgency.FACTS].append(called)
        self._changed.set()
        try:
            await called
            yield
        finally:
            self._under_way.pop(called, None)
            self._changed.set()

    def release_all(self) -> None:
        """The master is about to turn them all away, and `run` may have ended already."""
        for waiting in self._waiting.values():
            while waiting:
                if not (called := waiting.popleft()).cancelled():
                    called.set_result(None)

    async def run(self) -> None:
        while True:
            self._changed.clear()
            if (called := self._next()) is None:
                await wait_at_most(self._changed.wait(), _SLOW / 4 if len(self) else None)
                continue
            self._under_way[called] = time.monotonic()
            called.set_result(None)
            await asyncio.sleep(_INTERVAL if len(self._under_way) > _USUAL_WIDTH else 0)

    def _next(self) -> asyncio.Future[None] | None:
        for urgency, waiting in self._waiting.items():
            while waiting and len(self._under_way) < self._width_for(urgency):
                if not (called := waiting.popleft()).cancelled():
                    return called
        return None

    def _width_for(self, urgency: Urgency) -> int:
        oldest = next(iter(self._under_way.values()), math.inf)
        if time.monotonic() - oldest < _SLOW:
            return _USUAL_WIDTH
        return _WIDEST_FOR_HEALTH if urgency is Urgency.HEALTH else _WIDEST
