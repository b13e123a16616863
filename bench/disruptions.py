"""The soak's handovers and its slow API server, each with many faults in flight."""

import asyncio
import random
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from bench.cluster import BenchCluster, until
from bench.faults import Faults, Replica
from bench.referee import Referee
from bench.xids import is_degraded
from nodefacts_core.base.errors import Failure
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.ownership import awaiting_approval

# The soak's Lease holds with a delay of up to 1.8 s.
_DELAY = 1.0
_PATIENCE = 120


class Disruptions:
    def __init__(
        self,
        cluster: BenchCluster,
        replicas: Sequence[Replica],
        faults: Faults,
        referee: Referee,
        seed: int,
    ) -> None:
        self._cluster, self._replicas, self._referee = cluster, replicas, referee
        self._faults, self._rng = faults, random.Random(seed)

    async def hand_over(self) -> None:
        """Both replicas restart in turn, as in a rolling update, and the faults come meanwhile."""
        async with self._faults.alone:
            _, names = await asyncio.gather(self._roll(), self._break_many_soon())
            await self._see_held_and_repair(names)

    async def hand_over_slowly(self) -> None:
        async with self._slow():
            await self.hand_over()

    async def slow_api_server(self) -> None:
        async with self._faults.alone, self._slow():
            await self._see_held_and_repair(await self._break_many_soon())

    @asynccontextmanager
    async def _slow(self) -> AsyncIterator[None]:
        for replica in self._replicas:
            replica.proxy.delay = _DELAY
        yield
        for replica in self._replicas:
            replica.proxy.delay = 0

    async def _roll(self) -> None:
        for replica in self._rng.sample(self._replicas, len(self._replicas)):
            await self._restart(replica)

    async def _restart(self, replica: Replica) -> None:
        process = replica.process
        await asyncio.to_thread(process.stop)
        starts = process.output.count("listening on")
        process.start()
        await until(lambda: process.output.count("listening on") > starts or not process.running)

    async def _break_many_soon(self) -> list[str]:
        await asyncio.sleep(self._rng.uniform(0, 0.3))
        names = self._faults.hardware.break_many()
        self._referee.to_be_held = set(names)
        return names

    async def _see_held_and_repair(self, names: Sequence[str]) -> None:
        await self._expect(names, is_degraded, "has lost its fault")
        await self._expect(names, lambda node: bool(awaiting_approval(node)), "is not held")
        # As the hold shrinks, it may rightly end for the last few.
        self._referee.to_be_held = set()
        self._faults.hardware.repair_these(names)
        await self._expect(names, lambda node: not is_degraded(node), "is not seen as repaired")

    async def _expect(
        self, names: Sequence[str], holds: Callable[[LabelledNode], bool], otherwise: str
    ) -> None:
        def lagging() -> list[str]:
            return [name for name in names if not holds(self._cluster.cache.items[name])]

        try:
            await until(lambda: not lagging(), 0.1, _PATIENCE)
        except Failure:
            self._referee.violations += (f"{name} {otherwise}" for name in lagging())
