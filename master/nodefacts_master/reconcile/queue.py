"""A work queue of node names: each is in it once, and is worked on by one task at a time."""

import asyncio
import random
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from enum import IntEnum
from operator import countOf

from nodefacts_master.reconcile.throttle import Throttle

FIRST_RETRY, LAST_RETRY = 0.05, 15.0
# A patch of changed health that has met an outage is tried again at least this often.
LAST_RETRY_FOR_HEALTH = 0.5
# Health has room of its own, beside the configured parallelism. It is wide, so that a slow API
# server costs a rack that fails its delay only once.
_HEALTH_SLOTS = 64
# Room beyond the configured parallelism, so that a repair never waits for a relabel.
_REPAIR_SLOTS = 2
# For health or a repair a relabel slows to this, so that the API server has time for those.
_BULK_SLOTS_GIVING_WAY = 2


class Lane(IntEnum):
    HEALTH = 0
    REPAIR = 1
    REPORT = 2
    BULK = 3


class WorkQueue:
    def __init__(
        self, parallelism: Callable[[], int], is_urgent: Callable[[str], bool] = lambda _: False
    ) -> None:
        """A node for which `is_urgent` holds takes the lane of health, whatever has queued it."""
        self._parallelism, self._is_urgent = parallelism, is_urgent
        self._lanes: list[OrderedDict[str, None]] = [OrderedDict() for _ in Lane]
        self._running: dict[str, Lane] = {}
        self._again: dict[str, Lane] = {}
        self._timers: dict[str, asyncio.TimerHandle] = {}
        self._failures: dict[str, int] = {}
        self._backing_off: set[str] = set()
        # Nothing cuts the back-off of these short, since its least length was given.
        self._held_back: set[str] = set()
        self._changed = asyncio.Event()
        self.throttle = Throttle()

    def __len__(self) -> int:
        return sum(map(len, self._lanes)) + len(self._running)

    def add(self, name: str, lane: Lane) -> None:
        """Only a node that is added as HEALTH ends its back-off, since only that is news."""
        if name in self._running:
            self._again[name] = min(lane, self._again.get(name, lane))
            return
        if lane is Lane.HEALTH and name not in self._held_back:
            self._backing_off.discard(name)
        elif self._is_urgent(name):
            lane = Lane.HEALTH
        if name not in self._backing_off and not any(name in self._lanes[i] for i in range(lane)):
            for slower in self._lanes[lane + 1 :]:
                slower.pop(name, None)
            self._lanes[lane][name] = None
            self._changed.set()

    def add_after(self, name: str, delay: float) -> None:
        """Replaces an earlier timer: each pass over a node says anew when to look again."""
        if timer := self._timers.pop(name, None):
            timer.cancel()
        self._timers[name] = asyncio.get_running_loop().call_later(delay, self._wake, name)

    def retry(self, name: str, at_least: float = 0, at_most: float = LAST_RETRY) -> None:
        failures = self._failures[name] = self._failures.get(name, 0) + 1
        delay = min(FIRST_RETRY * 2 ** min(failures - 1, 20), at_most)
        self._backing_off.add(name)
        if at_least:
            self._held_back.add(name)
        self.add_after(name, max(random.uniform(delay / 2, delay), at_least))

    def has_failed(self, name: str) -> bool:
        return name in self._failures

    def succeeded(self, name: str) -> None:
        self._failures.pop(name, None)

    def _wake(self, name: str) -> None:
        del self._timers[name]
        self._backing_off.discard(name)
        self._held_back.discard(name)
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
            if names and self._has_room(lane):
                name, _ = names.popitem(last=False)
                self._running[name] = lane
                return name
        return None

    def _has_room(self, lane: Lane) -> bool:
        for_health, slots = countOf(self._running.values(), Lane.HEALTH), self._parallelism()
        match lane:
            case Lane.HEALTH:
                return for_health < _HEALTH_SLOTS
            case Lane.REPAIR:
                slots += _REPAIR_SLOTS
            case Lane.REPORT:
                pass
            case Lane.BULK:
                slots = self.throttle.slots(slots)
                if self._is_something_pressing():
                    slots = min(slots, _BULK_SLOTS_GIVING_WAY)
        return len(self._running) - for_health < slots

    def _is_something_pressing(self) -> bool:
        """A node whose patches keep failing does not count, or it would slow every relabel."""
        running = self._running.items()
        return any(lane <= Lane.REPAIR and not self.has_failed(name) for name, lane in running)
