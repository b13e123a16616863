"""A work queue of node names: each is in it once, and is worked on by one task at a time."""

import asyncio
import random
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from enum import IntEnum

from nodefacts_master.reconcile.throttle import Throttle

FIRST_RETRY, LAST_RETRY = 0.05, 15.0
# Room beyond the configured parallelism, so that a repair never waits for a relabel.
_REPAIR_SLOTS = 2
# During a repair a relabel slows to this, so that the API server has time for the repair.
_BULK_SLOTS_IN_REPAIR = 2


class Lane(IntEnum):
    REPAIR = 0
    REPORT = 1
    BULK = 2


class WorkQueue:
    def __init__(self, parallelism: Callable[[], int]) -> None:
        self._parallelism = parallelism
        self._lanes: list[OrderedDict[str, None]] = [OrderedDict() for _ in Lane]
        self._running: dict[str, Lane] = {}
        self._again: dict[str, Lane] = {}
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._failures: dict[str, int] = {}
        self._backing_off: set[str] = set()
        self._changed = asyncio.Event()
        self.throttle = Throttle()

    def __len__(self) -> int:
        return sum(map(len, self._lanes)) + len(self._running)

    def add(self, name: str, lane: Lane) -> None:
        if name in self._running:
            self._again[name] = min(lane, self._again.get(name, lane))
        elif name not in self._backing_off and not any(name in self._lanes[i] for i in range(lane)):
            for slower in self._lanes[lane + 1 :]:
                slower.pop(name, None)
            self._lanes[lane][name] = None
            self._changed.set()

    def add_after(self, name: str, delay: float) -> None:
        """Replaces an earlier timer: each pass over a node says anew when to look again."""
        if timer := self._timers.pop(name, None):
            timer.cancel()
        self._timers[name] = asyncio.get_running_loop().call_later(delay, self._wake, name)

    def retry(self, name: str, at_least: float = 0) -> None:
        failures = self._failures[name] = self._failures.get(name, 0) + 1
        delay = min(FIRST_RETRY * 2 ** min(failures - 1, 20), LAST_RETRY)
        self._backing_off.add(name)
        self.add_after(name, max(random.uniform(delay / 2, delay), at_least))

    def succeeded(self, name: str) -> None:
        self._failures.pop(name, None)

    def _wake(self, name: str) -> None:
        del self._timers[name]
        self._backing_off.discard(name)
        self.add(name, Lane.REPORT)

    async def run(self, work: Callable[[str], Awaitable[None]]) -> None:
        async def run_one(name: str) -> None:
            try:
                await work(name)
            finally:
                del self._running[name]
                if (lane := self._again.pop(name, None)) is not None:
                    self.add(name, lane)
                self._changed.set()

        async with asyncio.TaskGroup() as tasks:
            while True:
                self._changed.clear()
                while (name := self._take()) is not None:
                    tasks.create_task(run_one(name))
                await self._changed.wait()

    def _take(self) -> str | None:
        for lane, names in zip(Lane, self._lanes, strict=True):
            slots = self._parallelism() + (_REPAIR_SLOTS if lane is Lane.REPAIR else 0)
            if lane is Lane.BULK:
                slots = self.throttle.slots(slots)
            if lane is Lane.BULK and Lane.REPAIR in self._running.values():
                slots = min(slots, _BULK_SLOTS_IN_REPAIR)
            if names and len(self._running) < slots:
                name, _ = names.popitem(last=False)
                self._running[name] = lane
                return name
        return None
