"""Reads in the background. One that hangs in the kernel can only be left behind."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from typing import TypeVar

from nodefacts_agent.sources.base import Unreadable
from nodefacts_runtime.waiting import wait_at_most

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")

READ_TIMEOUT = 5
# A thread costs more than most reads, so one does them all unless it is held up for this long.
_PATIENCE = 0.25


class Threads:
    def __init__(self) -> None:
        self._busy: set[Hashable] = set()

    async def run(self, jobs: Mapping[K, Callable[[], T]]) -> dict[K, T | Exception]:
        """Return each job's result or exception. A job that still hangs is not started again."""
        waiting = deque(key for key in jobs if key not in self._busy)
        self._busy.update(waiting)
        results: dict[K, T | Exception] = {}
        count, loop, finished = len(waiting), asyncio.get_running_loop(), asyncio.Event()

        def work() -> None:
            with suppress(IndexError):
                while True:
                    key = waiting.popleft()
                    try:
                        results[key] = jobs[key]()
                    except Exception as error:
                        results[key] = error
                    self._busy.discard(key)
            if len(results) == count:
                with suppress(RuntimeError):  # The loop may have closed meanwhile.
                    loop.call_soon_threadsafe(finished.set)

        while waiting:
            try:
                threading.Thread(target=work, daemon=True).start()
            except RuntimeError as error:
                refused = list(waiting)
                waiting.clear()
                self._busy.difference_update(refused)
                results.update(dict.fromkeys(refused, Unreadable(f"{error}; check the pid limit")))
            await wait_at_most(finished.wait(), _PATIENCE)
        if len(results) < count:
            await wait_at_most(finished.wait(), READ_TIMEOUT)
        stuck = Unreadable(
            f"a read has hung for over {READ_TIMEOUT}s; check this node's kernel log"
        )
        return {key: results.get(key, stuck) for key in jobs}
