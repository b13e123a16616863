"""Work that follows from a node's labels, and so must never delay one."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sized

log = logging.getLogger(__name__)

# Work waits for this long at most while nodes wait for their labels, so that it never starves.
_PATIENCE, _LOOK_AGAIN = 1.0, 0.05
_AGAIN_AFTER = 2.0


async def give_way(labels_waiting: Sized, patience: float = _PATIENCE) -> None:
    deadline = time.monotonic() + patience
    while len(labels_waiting) and time.monotonic() < deadline:
        await asyncio.sleep(_LOOK_AGAIN)


class Backlog:
    """Names of nodes, each listed once, which are worked on one at a time."""

    def __init__(self, labels_waiting: Sized) -> None:
        self._labels_waiting = labels_waiting
        self._names: dict[str, None] = {}
        self._later: set[str] = set()
        self._due = asyncio.Event()

    def __len__(self) -> int:
        return len(self._names) + len(self._later)

    def add(self, name: str) -> None:
        self._names[name] = None
        self._due.set()

    def add_later(self, name: str) -> None:
        if name not in self._later:
            self._later.add(name)
            asyncio.get_running_loop().call_later(_AGAIN_AFTER, self._wake, name)

    def _wake(self, name: str) -> None:
        self._later.remove(name)
        self.add(name)

    async def give_way(self) -> None:
        """This comes before each request."""
        await give_way(self._labels_waiting)

    async def run(self, work: Callable[[str], Awaitable[None]]) -> None:
        while True:
            await self._due.wait()
            self._due.clear()
            for name in list(self._names):
                del self._names[name]
                try:
                    await work(name)
                except Exception:
                    # A defect that one node brings out must not stop the master.
                    log.exception("work for node %s has failed; please report this", name)
                await asyncio.sleep(0)
