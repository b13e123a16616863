"""The master's side of templates. Planning never waits for one: it asks, and is told later."""

import asyncio
import hashlib
import logging
import os
import signal
import sys
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from nodefacts_core.cache import Cache
from nodefacts_core.rules.engine import NotRendered, TemplateData
from nodefacts_core.rules.expressions import RuleError
from nodefacts_master.templates import limits

log = logging.getLogger(__name__)

_CACHE_BYTES = 16 * 2**20
# The child limits its own processor time. This is for a child that gets none.
_WALL_SECONDS = 60
# Answers are remembered, so the child is needed in bursts, and it takes 30 MB.
_IDLE_SECONDS = 10
# A template that has passed a limit this often and never once worked is not run again, or it
# would cost a second for every node.
_STRIKES = 3
_CHILD_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH")


class _Answer(msgspec.Struct):
    output: str = ""
    error: str = ""
    limit: str = ""


@dataclass
class _Job:
    request: bytes
    askers: set[str] = field(default_factory=set)
    attempts: int = 0


@dataclass
class _Record:
    worked: bool = False
    strikes: int = 0
    last: _Answer | None = None


class Sandbox:
    def __init__(self, on_rendered: Callable[[str], None] = lambda _: None) -> None:
        self._on_rendered = on_rendered
        self._answers: Cache[_Answer] = Cache(_CACHE_BYTES)
        self._records: Cache[_Record] = Cache(1024)
        # Jobs by template. Templates take turns, so a slow one cannot hold up the others.
        self._jobs: OrderedDict[str, OrderedDict[bytes, _Job]] = OrderedDict()
        self._has_jobs = asyncio.Event()
        self._child: asyncio.subprocess.Process | None = None
        self.idle = asyncio.Event()
        self.idle.set()
        # Who is told when a template that is asked for now has run.
        self.asker = ""

    def render(self, source: str, data: TemplateData) -> str:
        if len(source.encode()) > limits.SOURCE_BYTES:
            raise RuleError(f"it is longer than {limits.SOURCE_BYTES} bytes")
        request = msgspec.json.encode((source, data), order="sorted")
        key = hashlib.sha256(request).digest()
        if (answer := self._answers.get(key)) is None:
            jobs = self._jobs.setdefault(source, OrderedDict())
            jobs.setdefault(key, _Job(request)).askers.add(self.asker)
            self.idle.clear()
            self._has_jobs.set()
            raise NotRendered
        if answer.limit:
            raise RuleError(f"stopped at a limit: {answer.limit}; make the template do less")
        if answer.error:
            raise RuleError(answer.error)
        return answer.output

    async def run(self) -> None:
        try:
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_IDLE_SECONDS):
                        await self._has_jobs.wait()
                if not self._has_jobs.is_set():
                    await self._stop_child()
                    await self._has_jobs.wait()
                while self._jobs:
                    await self._next_job()
                self._has_jobs.clear()
                self.idle.set()
        finally:
            await self._stop_child()

    async def _next_job(self) -> None:
        source, jobs = next(iter(self._jobs.items()))
        key, job = next(iter(jobs.items()))
        record = self._records.get(source) or _Record()
        self._records.put(source, record, 1 + len(source) // 1024)
        if record.strikes >= _STRIKES and not record.worked:
            answer = record.last
            await asyncio.sleep(0)
        else:
            answer = await self._execute(job)
        self._jobs.move_to_end(source)
        if answer is None:
            return
        record.worked |= not answer.limit
        if answer.limit:
            record.strikes, record.last = record.strikes + 1, answer
        self._answers.put(key, answer, 500 + len(answer.output))
        del jobs[key]
        if not jobs:
            del self._jobs[source]
        for asker in job.askers:
            self._on_rendered(asker)

    async def _execute(self, job: _Job) -> _Answer | None:
        """None when the fault is not the template's. Its rule then keeps what it gave before."""
        child = await self._ready_child()
        if child is None or child.stdin is None or child.stdout is None:
            return None
        with suppress(OSError, TimeoutError, ValueError, msgspec.DecodeError):
            async with asyncio.timeout(_WALL_SECONDS):
                child.stdin.write(job.request + b"\n")
                await child.stdin.drain()
                if line := await child.stdout.readline():
                    return msgspec.json.decode(line, type=_Answer)
                await child.wait()
        status = await self._stop_child()
        if status == -signal.SIGXCPU:
            return _Answer(limit=f"it ran for more than {limits.CPU_SECONDS}s")
        job.attempts += 1
        return _Answer(limit="it crashed the template process") if job.attempts >= 3 else None

    async def _ready_child(self) -> asyncio.subprocess.Process | None:
        if self._child and self._child.returncode is None:
            return self._child
        try:
            self._child = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-X", "utf8", "-m", "nodefacts_master.templates.child"),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.DEVNULL,
                env={name: os.environ[name] for name in _CHILD_VARIABLES if name in os.environ},
                limit=16 * limits.OUTPUT_CHARACTERS,
            )
            if self._child.stdout and await self._child.stdout.readline():
                return self._child
            cause = f"it ended with status {await self._stop_child()}"
        except OSError as error:
            cause = str(error)
        log.error("cannot start the template process (%s); rules with templates wait", cause)
        await asyncio.sleep(5)
        return None

    async def _stop_child(self) -> int | None:
        child, self._child = self._child, None
        if child is None:
            return None
        if child.returncode is None:
            with suppress(ProcessLookupError):
                child.kill()
        return await child.wait()
