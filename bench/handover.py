"""How long a fault goes unseen while the master is busy with all its other agents."""

import asyncio
import gc
import json
import random
import signal
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from statistics import quantiles
from typing import NamedTuple

from bench import xids
from bench.cluster import BenchCluster, bench_cluster, timed, until
from bench.crowd import Crowd, keep_polling
from bench.ours import Figures, repair, until_labelled
from nodefacts_core.base.errors import Failure
from nodefacts_core.health.label_names import HEALTH
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.reconcile.pace import Pace
from nodefacts_fakes.cluster.nodes import node_manifest, register
from nodefacts_fakes.cluster.processes import Process, free_port
from nodefacts_fakes.hardware.catalog import description
from nodefacts_fakes.hardware.folders import log_to_kernel, write_machine

# The faults are on so many real agents, and on so many simulated ones in this process.
_REAL, _SIMULATED = 8, 192
_EDITS = 100
# The silence is shorter than a handover, so that a master which forgot the pace would show. The
# same cards fail in every scene.
_CONFIG = {"health": {"silence": "20s", "disabledChecks": ["repeated-fault"]}}
# The larger fleets go without the bursts, which would take four minutes more.
_MOST_WITH_BURSTS = 4000


class Scene(NamedTuple):
    name: str
    how: signal.Signals
    # Half of the faults and edits come in so many seconds from the signal on.
    opening: float


_SCENES = (
    Scene("SIGTERM", signal.SIGTERM, opening=25),
    Scene("SIGKILL", signal.SIGKILL, opening=25),
    Scene("SIGTERM, burst", signal.SIGTERM, opening=5),
    Scene("SIGKILL, burst", signal.SIGKILL, opening=5),
)


class Witnesses:
    """The nodes whose faults are timed. Each fails once in a scene, and is mended after it."""

    def __init__(self, cluster: BenchCluster) -> None:
        self._cluster, self._rng = cluster, random.Random(0)
        self._simulated = {agent.name: agent for agent in cluster.fleet.agents[:_SIMULATED]}
        self.real: dict[str, Process] = {}

    async def start(self, masters: Sequence[str]) -> None:
        cluster = self._cluster
        for name in (f"real-{number}" for number in range(_REAL)):
            await register(cluster.api, node_manifest(name, description("h100")))
            flags = write_machine(cluster.folder / name, "h100", name)
            log_to_kernel(cluster.folder / name, "Linux version 6.8.0")
            self.real[name] = await cluster.start_agent(name, masters, *flags)
        for agent in self._simulated.values():
            agent.start(masters)
        await until(lambda: all(cluster.labels(name).get(HEALTH) == "ok" for name in self.real))

    async def time_faults(self, scene: str, seconds: float, opening: float) -> Figures:
        names = [*self.real, *self._simulated]
        self._rng.shuffle(names)
        faults = [partial(self._time_fault, name) for name in names]
        delays = await _spread(faults, seconds, opening)
        of_real = (delay for name, delay in zip(names, delays, strict=True) if name in self.real)
        return {f"xid, {scene}": _p99(delays), f"xid, {scene}, real": max(of_real)}

    async def poll(self) -> None:
        await keep_polling(list(self._simulated.values()))

    async def mend(self) -> None:
        for name in self.real:
            log_to_kernel(self._cluster.folder / name, xids.RECOVERY)
        for agent in self._simulated.values():
            xids.reboot(agent)
        nodes, names = self._cluster.cache.items, (*self.real, *self._simulated)
        await until(lambda: not any(xids.is_degraded(nodes[name]) for name in names), 0.2)
        # The agents must have been told that all is written, or they would have a head start.
        await asyncio.sleep(3)

    def _time_fault(self, name: str) -> Awaitable[float]:
        async def fail() -> None:
            if name in self.real:
                log_to_kernel(self._cluster.folder / name, xids.FAILURE)
            else:
                xids.fail(self._simulated[name])

        return until_labelled(self._cluster, name, HEALTH, "degraded", fail())


async def measure(nodes: int) -> Figures:
    async with bench_cluster(nodes) as cluster:
        await cluster.give_identities()
        ports, unseen = [free_port(), free_port()], set()
        masters = [f"127.0.0.1:{port}" for port in ports]
        crowd, witnesses = await cluster.crowd(first=_SIMULATED), Witnesses(cluster)
        (config := cluster.folder / "config.yaml").write_text(json.dumps(_CONFIG))
        first = await cluster.start_leader(ports[0], f"--config={config}")
        await witnesses.start(masters)
        await witnesses.mend()
        cluster.spawn(witnesses.poll())
        gc.freeze()  # A pause of this process would count as the master's.

        def note_unknown(before: LabelledNode | None, after: LabelledNode | None) -> None:
            if before and after and before.labels.get(HEALTH) == "ok":
                unseen.update([after.name] if after.labels.get(HEALTH) == "unknown" else [])

        cluster.watchers.append(note_unknown)
        figures = await _cold_start(cluster, crowd, witnesses, first, masters)
        await cluster.change_rule()
        figures |= await witnesses.time_faults("relabel", nodes * 0.003, opening=nodes * 0.0015)
        await cluster.all_released(first)
        await witnesses.mend()

        second = cluster.start_master(ports[1], f"--config={config}")
        await until(lambda: "listening on" in second.output)
        scenes = _SCENES if nodes <= _MOST_WITH_BURSTS else _SCENES[:2]
        leader, follower = first, second
        for scene in scenes:
            if not follower.running:
                await _start_again(follower)
            figures |= await _hand_over(cluster, crowd, witnesses, leader, follower, scene)
            leader, follower = follower, leader
        return figures | {"turned unknown": len(unseen)}


async def _start_again(master: Process) -> None:
    starts = master.output.count("listening on")
    master.start()
    await until(lambda: master.output.count("listening on") > starts, 0.2)


async def _cold_start(
    cluster: BenchCluster, crowd: Crowd, witnesses: Witnesses, master: Process, masters: list[str]
) -> Figures:
    """Only the witnesses' Nodes have labels. Their agents have to dial in the midst of the herd."""
    await asyncio.to_thread(master.stop)
    master.start()
    await until(lambda: master.output.count("leader now") == 2)
    starting = asyncio.create_task(crowd.order("start", *masters))
    # The crowd's handshakes take about the first third of that time.
    seconds = len(cluster.fleet.agents) * 0.006
    figures = await witnesses.time_faults("cold start", seconds, opening=seconds / 3)
    await starting
    await cluster.all_released(master)
    await crowd.all_ready()
    await witnesses.mend()
    return figures


async def _hand_over(
    cluster: BenchCluster,
    crowd: Crowd,
    witnesses: Witnesses,
    leader: Process,
    follower: Process,
    scene: Scene,
) -> Figures:
    agents, terms = cluster.fleet.agents, follower.output.count("leader now")
    edited = random.Random(scene.name).sample(agents[_SIMULATED:], _EDITS)
    seconds = Pace(len(agents)).period

    async def all_back() -> None:
        await until(lambda: follower.output.count("leader now") > terms, 0.2)
        await until(lambda: not leader.running, 0.2)
        await crowd.all_ready()

    leader.popen.send_signal(scene.how)
    figures, repairs, back = await asyncio.gather(
        witnesses.time_faults(scene.name, seconds, scene.opening),
        _spread([partial(repair, cluster, agent.name) for agent in edited], seconds, scene.opening),
        timed(all_back()),
    )
    if follower.output.count("leader now") != terms + 1:
        raise Failure("the new leader has lost its Lease")
    await witnesses.mend()
    return figures | {f"repair, {scene.name}": _p99(repairs), f"all back, {scene.name}": back}


async def _spread(
    samples: Sequence[Callable[[], Awaitable[float]]], seconds: float, opening: float
) -> list[float]:
    """Starts half of the samples in the opening, and the rest by the end. Returns their seconds."""
    half, opening = len(samples) // 2, min(opening, seconds / 2)

    async def take(place: int) -> float:
        early, late = min(place, half) / half, max(place - half, 0) / half
        await asyncio.sleep(early * opening + late * (seconds - opening))
        return await samples[place]() / 1000

    return await asyncio.gather(*map(take, range(len(samples))))


def _p99(samples: Sequence[float]) -> float:
    return quantiles(samples, n=100, method="inclusive")[-1]
