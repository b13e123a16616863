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

from nodefacts_core.base.cache import Cache
from nodefacts_core.rules.engine import NotRendered, Skipped, TemplateData
from nodefacts_core.rules.expressions import RuleError
from nodefacts_master.policy.templates import limits
from nodefacts_runtime.waiting import wait_at_most

log = logging.getLogger(__name__)

_CACHE_BYTES = 16 * 2**20
# The child limits its own processor time. This is for a child that gets none.
_WALL_SECONDS = 60
# Answers are remembered, so the child is needed in bursts, and it takes 30 MB.
_IDLE_SECONDS = 10
# A template that has passed a limit this often and never once worked would cost a second for
# every node. It is then tried for one node at a time, the one with the least data first.
_STRIKES = 3
_TRIAL_SECONDS = 5
_CHILD_ARGUMENTS = ("-P", "-X", "utf8", "-m", "nodefacts_master.policy.templates.child")
_CHILD_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "LD_LIBRARY_PATH")


class _Rendering(msgspec.Struct):
    output: str = ""
    error: str = ""
    limit: str = ""


@dataclass
class _Job:
    request: bytes
    askers: set[str] = field(default_factory=set)
    attempts: int = 0


@dataclass
class _TrackRecord:
    worked: bool = False
    strikes: int = 0
    # The limit that it last passed.
    limit: str = ""
    # The nodes that it was not run for, with the size of their data, and those whose turn it is.
    skipped: dict[str, int] = field(default_factory=dict)
    on_trial: set[str] = field(default_factory=set)

    def is_skipped_for(self, askers: set[str]) -> bool:
        return self.strikes >= _STRIKES and not self.worked and self.on_trial.isdisjoint(askers)


def _log_failure(failure: str) -> None:
    log.error("%s. Rules with templates keep their last outputs", failure)


class Sandbox:
    def __init__(
        self,
        on_rendered: Callable[[str], None] = lambda _: None,
        on_failure: Callable[[str], None] = _log_failure,
    ) -> None:
        self._on_rendered, self._on_failure = on_rendered, on_failure
        self._answers: Cache[_Rendering] = Cache(_CACHE_BYTES)
        self._records: Cache[_TrackRecord] = Cache(1024)
        # Jobs by template. Templates take turns, so a slow one cannot hold up the others.
        self._jobs: OrderedDict[str, OrderedDict[bytes, _Job]] = OrderedDict()
        self._struck_out: dict[str, _TrackRecord] = {}
        self._has_jobs = asyncio.Event()
        self._child: asyncio.subprocess.Process | None = None
        self.idle = asyncio.Event()
        self.idle.set()
        # Who is told when a template that is asked for now has run.
        self.asker = ""
        # Why the template process cannot be started, while that is so.
        self.failure = ""

    def render(self, source: str, data: TemplateData) -> str:
        if len(source.encode()) > limits.SOURCE_BYTES:
            raise RuleError(f"it is longer than {limits.SOURCE_BYTES} bytes")
        request = msgspec.json.encode((source, data), order="sorted")
        key = hashlib.sha256(request).digest()
        if (answer := self._answers.get(key)) is None:
            if (record := self._records.get(source)) and record.is_skipped_for({self.asker}):
                record.skipped[self.asker] = len(request)
                self._struck_out[source] = record
                raise Skipped(
                    f"its template waits for its turn, since it stopped at a limit on other nodes: "
                    f"{record.limit}; make the template do less"
                )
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
        trials = asyncio.create_task(self._give_turns())
        try:
            while True:
                if not await wait_at_most(self._has_jobs.wait(), _IDLE_SECONDS):
                    await self._stop_child()
                    await self._has_jobs.wait()
                while self._jobs:
                    await self._next_job()
                self._has_jobs.clear()
                self.idle.set()
        finally:
            trials.cancel()
            await self._stop_child()

    async def _give_turns(self) -> None:
        while True:
            await asyncio.sleep(_TRIAL_SECONDS)
            for source, record in list(self._struck_out.items()):
                by_size = sorted((size, asker) for asker, size in record.skipped.items())
                waiting = [asker for _, asker in by_size]
                record.on_trial = set(waiting if record.worked else waiting[:1])
                for asker in record.on_trial:
                    del record.skipped[asker]
                    self._on_rendered(asker)
                if not record.skipped:
                    del self._struck_out[source]

    async def _next_job(self) -> None:
        source, jobs = next(iter(self._jobs.items()))
        key, job = next(iter(jobs.items()))
        record = self._records.get(source) or _TrackRecord()
        self._records.put(source, record, 1 + len(source) // 1024)
        self._jobs.move_to_end(source)
        if record.is_skipped_for(job.askers):
            await asyncio.sleep(0)
        elif answer := await self._execute(job):
            record.worked |= not answer.limit
            if answer.limit:
                record.strikes, record.limit = record.strikes + 1, answer.limit
            self._answers.put(key, answer, 500 + len(answer.output))
        else:
            return
        del jobs[key]
        if not jobs:
            del self._jobs[source]
        for asker in job.askers:
            self._on_rendered(asker)

    async def _execute(self, job: _Job) -> _Rendering | None:
        """Gives None if the fault is not the template's. Its rule then keeps what it gave."""
        child = await self._ready_child()
        if child is None or child.stdin is None or child.stdout is None:
            return None
        with suppress(OSError, TimeoutError, ValueError, msgspec.DecodeError):
            async with asyncio.timeout(_WALL_SECONDS):
                child.stdin.write(job.request + b"\n")
                await child.stdin.drain()
                if line := await child.stdout.readline():
                    return msgspec.json.decode(line, type=_Rendering)
                await child.wait()
        status = await self._stop_child()
        if status == -signal.SIGXCPU:
            return _Rendering(limit=f"it ran for more than {limits.CPU_SECONDS}s")
        job.attempts += 1
        return _Rendering(limit="it crashed the template process") if job.attempts >= 3 else None

    async def _ready_child(self) -> asyncio.subprocess.Process | None:
        if self._child and self._child.returncode is None:
            return self._child
        try:
            self._child = await asyncio.create_subprocess_exec(
                sys.executable,
                *_CHILD_ARGUMENTS,
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.PIPE,
                env={name: os.environ[name] for name in _CHILD_VARIABLES if name in os.environ},
                limit=16 * limits.OUTPUT_CHARACTERS,
            )
            if self._child.stdout and await self._child.stdout.readline():
                self.failure = ""
                return self._child
            noise = await self._child.stderr.read() if self._child.stderr else b""
            last_words = noise.decode(errors="replace").strip().rpartition("\n")[2][:300]
            status = await self._stop_child()
            cause = last_words or f"it ended with status {status}"
        except OSError as error:
            cause = str(error)
        failure = f"cannot start the template process: {cause}; check the installation"
        if failure != self.failure:
            self.failure = failure
            self._on_failure(failure)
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
