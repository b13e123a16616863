"""Simulated agents in several processes.

In one process they would dial one after the other, and the master would never have a queue.
"""

import asyncio
import gc
import json
import os
import random
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from subprocess import PIPE

from bench import xids
from nodefacts import logs
from nodefacts_core.base.errors import Failure
from nodefacts_core.facts.settings import Settings
from nodefacts_fakes.scenarios.fleet import SimulatedAgent, simulated_agents

PROCESSES = 8


class Crowd:
    def __init__(self, processes: Sequence[asyncio.subprocess.Process], size: int) -> None:
        self._processes, self._size = processes, size

    async def order(self, *words: str) -> int:
        """Has every agent `start` with these masters, `stop`, `fail`, `fail-apart` or `reboot`.

        Returns how many have their facts with a master.
        """
        for process in self._processes:
            assert process.stdin
            process.stdin.write(json.dumps(words).encode() + b"\n")
        ready = 0
        for process in self._processes:
            assert process.stdout
            if not (answer := await process.stdout.readline()):
                raise Failure("a process of simulated agents has ended; see its error above")
            ready += int(answer)
        return ready

    async def all_ready(self) -> None:
        async with asyncio.timeout(900):
            while await self.order("count") < self._size:
                await asyncio.sleep(0.25)


@asynccontextmanager
async def crowd_of(indexes: range, credentials: Path) -> AsyncIterator[Crowd]:
    """One process starts the others, in a session of its own.

    Linux shares the cores out by session, so the benchmark's own watch then does not starve.
    """
    async with _started("lead", [indexes], credentials) as crowd:
        yield crowd


@asynccontextmanager
async def _started(role: str, shares: Sequence[range], credentials: Path) -> AsyncIterator[Crowd]:
    processes = []
    try:
        for share in shares:
            numbers = map(str, (share.start, share.stop, share.step))
            command = (sys.executable, "-m", "bench.crowd", role, str(credentials), *numbers)
            processes.append(
                await asyncio.create_subprocess_exec(
                    *command, stdin=PIPE, stdout=PIPE, start_new_session=role == "lead"
                )
            )
        crowd = Crowd(processes, sum(map(len, shares)))
        await crowd.order("count")
        yield crowd
    finally:
        # The end of its orders ends each.
        await asyncio.gather(*(process.communicate(b"\n") for process in processes))


async def _orders() -> AsyncIterator[list[str]]:
    lines = asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(lines)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
    while line := (await lines.readline()).strip():
        yield json.loads(line)


async def _lead(credentials: Path, indexes: range) -> None:
    shares = [indexes[number::PROCESSES] for number in range(PROCESSES)]
    async with _started("obey", shares, credentials) as crowd:
        async for words in _orders():
            print(await crowd.order(*words), flush=True)


async def _obey(credentials: Path, indexes: range) -> None:
    agents = await simulated_agents(indexes)
    for agent in agents:
        agent.use_credentials_in(credentials)
    gc.freeze()  # A pause of this process would count as the master's.
    polling = asyncio.create_task(keep_polling(agents))
    async for words in _orders():
        for agent in agents:
            _carry_out(agent, *words)
        print(sum(agent.ready for agent in agents), flush=True)
    polling.cancel()
    # Closing thousands of streams in good order would take longer than some measurements.
    os._exit(0)


def _carry_out(agent: SimulatedAgent, order: str, *masters: str) -> None:
    match order:
        case "start":
            agent.start(masters)
        case "stop":
            agent.stop()
        case "fail":
            xids.fail(agent)
        case "fail-apart":
            xids.fail(agent, f" Status {agent.index:#x}")
        case "reboot":
            xids.reboot(agent)
        case _:
            pass  # Every order is answered with a count, and that is all that `count` asks for.


async def keep_polling(agents: Sequence[SimulatedAgent]) -> None:
    """A real agent sends a heartbeat after each of its polls."""
    while True:
        for agent in random.Random(0).sample(agents, len(agents)):
            await asyncio.sleep(Settings().interval / len(agents))
            agent.outbox.heartbeat()


if __name__ == "__main__":
    logs.set_up("brief", "error")
    _, role, folder, *bounds = sys.argv
    work = _lead if role == "lead" else _obey
    asyncio.run(work(Path(folder), range(*map(int, bounds))))
