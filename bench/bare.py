"""The floor under a relabel: one patch of one label for each Node, with no master at work."""

import asyncio
import signal
from itertools import count

from bench.cluster import BenchCluster, cpu_seconds, timed
from bench.crowd import Crowd
from nodefacts_fakes.cluster.processes import Process
from nodefacts_runtime.waiting import in_parallel

_WIDTHS = (10, 32, 100)
# A master that uses less than this share of a core has caught up.
_IDLE = 0.15


class BarePatches:
    def __init__(self, cluster: BenchCluster, crowd: Crowd, master: Process) -> None:
        self._cluster, self._crowd, self._master = cluster, crowd, master
        self._width, self._runs = _WIDTHS[0], count()

    async def choose_width(self) -> None:
        """Finds how many patches in flight are fastest."""
        seconds = {width: await self._time_at(width) for width in _WIDTHS}
        self._width = min(seconds, key=seconds.__getitem__)

    async def time(self) -> float:
        return await self._time_at(self._width)

    async def _time_at(self, width: int) -> float:
        """The master is frozen meanwhile, since it would plan each Node that changes."""
        cluster, value = self._cluster, str(next(self._runs))
        names = (agent.name for agent in cluster.fleet.agents)
        self._master.popen.send_signal(signal.SIGSTOP)
        try:
            return await timed(
                in_parallel(names, lambda name: cluster.label(name, "floor", value), width)
            )
        finally:
            self._master.popen.send_signal(signal.SIGCONT)
            await self._caught_up()

    async def _caught_up(self) -> None:
        while True:
            spent = cpu_seconds(self._master)
            await asyncio.sleep(2)
            await self._crowd.all_ready()
            if cpu_seconds(self._master) - spent < 2 * _IDLE:
                return
