"""Asking the kubelet at the moment of a fault, since a pod that dies leaves its list at once."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from nodefacts_agent.jobs.kubelet import Holding, find_socket, kubelet_roots, list_holdings
from nodefacts_agent.jobs.names import AMD_PARTITION, DeviceNames
from nodefacts_agent.jobs.sightings import merged, sightings_of
from nodefacts_agent.reading.scanner import Machine
from nodefacts_agent.signals.job_lines import JobLines, NewLine
from nodefacts_agent.sources.base import Unreadable
from nodefacts_core.facts.jobs import Jobs, Occasion, Sighting
from nodefacts_core.facts.model import Section, ok
from nodefacts_runtime.waiting import wait_at_most

log = logging.getLogger(__name__)

# One call serves all that has come since the last. A line that only repeats waits for longer.
_PAUSE, _REPEAT_PAUSE = 0.2, 1.0
# The kubelet refuses calls past a rate that all programs on the node share.
_TRIES = 3


class Witness:
    def __init__(
        self, machine: Machine, lines: JobLines, kubelet_root: str, on_news: Callable[[], None]
    ) -> None:
        self._machine, self._lines, self._on_news = machine, lines, on_news
        self._roots = kubelet_roots(kubelet_root)
        self.names = DeviceNames()
        self._woken = asyncio.Event()
        self._wanted: set[Occasion] = set()
        self._sightings: tuple[Sighting, ...] = ()
        self._answers = 0
        # Why there is no socket, and why the last call failed. The first is None until looked for.
        self._missing: str | None = None
        self._failure = ""

    def wake(self, occasion: Occasion | None = None) -> None:
        """Without an occasion, the kubelet is asked only if the log has a new line."""
        if occasion:
            self._wanted.add(occasion)
        if self._wanted or self._lines.unanswered:
            self._woken.set()

    def section(self, has_gpu: bool) -> Section:
        """The socket is looked for until it is found, so that its lack shows before a fault."""
        if has_gpu and self._missing != "":
            try:
                find_socket(self._machine.host(), self._roots)
                self._missing = ""
            except Unreadable as error:
                self._missing = str(error)
        self._sightings = merged(self._sightings, (), int(time.time()))
        errors, problem = tuple(self._lines.errors.values()), self._missing or self._failure
        return ok(Jobs(self._sightings, errors, problem, str(self._answers)).feature())

    async def run(self) -> None:
        while True:
            await self._woken.wait()
            lines, self._lines.unanswered = self._lines.unanswered, set()
            occasions, self._wanted = self._wanted, set()
            await self._ask(lines, occasions)
            self._on_news()
            await asyncio.sleep(_PAUSE)
            with suppress(TimeoutError):
                async with asyncio.timeout(_REPEAT_PAUSE - _PAUSE):
                    await self._until_other_than(lines)
            self._woken.clear()
            self.wake()

    async def _until_other_than(self, lines: set[NewLine]) -> None:
        while not self._wanted and self._lines.unanswered <= lines:
            self._woken.clear()
            await self._woken.wait()

    async def _ask(self, lines: set[NewLine], occasions: set[Occasion]) -> None:
        of_programs = [line for line in lines if line.is_of_a_program]
        if len(of_programs) < len(lines):
            occasions.add(Occasion.FAULT)
        now, holdings = int(time.time()), await self._holdings()
        if any(one.device.startswith(AMD_PARTITION) for one in holdings):
            with suppress(OSError):
                reading = asyncio.to_thread(self.names.learn_amds, self._machine.host())
                await wait_at_most(reading, _REPEAT_PAUSE)
        earlier = self._sightings
        if Occasion.QUESTION in occasions:
            earlier = tuple(one for one in earlier if one.occasion is not Occasion.QUESTION)
            self._answers += 1
        new = list(sightings_of(holdings, self.names, sorted(occasions), of_programs, now))
        self._sightings = merged(earlier, new, now)

    async def _holdings(self) -> Sequence[Holding]:
        try:
            socket = find_socket(self._machine.host(), self._roots)
        except Unreadable as error:
            self._missing = str(error)
            return ()
        self._missing, said = "", self._failure
        for _ in range(_TRIES):
            try:
                holdings, self._failure = await list_holdings(socket), ""
                return holdings
            except Unreadable as error:
                self._failure = f"{error} when it was last asked; check the kubelet"
                await asyncio.sleep(_PAUSE)
        if self._failure != said:
            log.warning("no pod can be named for a fault, since %s", self._failure)
        return ()
