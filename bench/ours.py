"""Our master under a fleet, with TLS, tokens and leader election on."""

import asyncio
import gc
import random
import time
from collections.abc import Awaitable, Callable
from statistics import median, quantiles

from bench.cluster import NOT_OURS, Stage, cpu_seconds, megabytes, stage, timed, until
from bench.workload import rule_object, wanted_by
from nodefacts_agent.sources.local import FOLDER
from nodefacts_core.base.errors import Failure
from nodefacts_core.kube.syntax import FEATURE
from nodefacts_core.node.outputs import Kind
from nodefacts_fakes.cluster.nodes import node_manifest, register
from nodefacts_fakes.cluster.processes import Process, free_port
from nodefacts_fakes.hardware.catalog import description
from nodefacts_fakes.scenarios.fleet import in_parallel
from nodefacts_fakes.scenarios.lab import write_machine

Figures = dict[str, float]

RELABELS = 3
_SAMPLES = 200
_KERNEL = f"{FEATURE}kernel-version.major"


async def measure(nodes: int, in_depth: bool) -> Figures:
    async with stage(nodes) as set_:
        await set_.give_identities()
        ports = [free_port(), free_port()]
        addresses = [f"127.0.0.1:{port}" for port in ports]
        requests, started = await set_.node_requests(), time.monotonic()
        master = set_.start_master(ports[0])
        # As in a cluster, where the agents' pods start once the CA is published.
        await until(lambda: "leader now" in master.output and set_.ca_file.exists())
        set_.fleet.start(addresses[:1])
        await set_.all_released(master)
        figures = {"cold": time.monotonic() - started}
        await check_labels(set_)
        figures["cold requests"] = await set_.node_requests() - requests
        figures |= await relabel(set_, master)
        figures["rss"] = megabytes(master)
        if in_depth:
            figures |= await _latencies(set_, addresses[0])
            figures |= await _failover(set_, master, ports)
            figures["floor"] = await _floor(set_)
        return figures


async def check_labels(set_: Stage) -> None:
    """Both masters are held to the same labels, on every node."""
    for name, wanted in (await wanted_by(set_.fleet.agents, rule_object(0))).items():
        has = {k: v for k, v in set_.labels(name).items() if not k.startswith(NOT_OURS)}
        if wrong := has.items() ^ wanted.values(Kind.LABEL).items():
            raise Failure(f"node {name} differs from what its facts give: {sorted(wrong)}")


async def relabel(set_: Stage, master: Process) -> Figures:
    async def totals() -> Figures:
        return {
            "relabel requests": await set_.node_requests(),
            "relabel cpu": cpu_seconds(master),
            "relabel api cpu": cpu_seconds(set_.plane.processes["kube-apiserver"]),
        }

    times, before = [], await totals()
    for _ in range(RELABELS):
        times.append(await timed(set_.change_rule(), set_.all_released()))
        await asyncio.sleep(1)
    spent = {key: (total - before[key]) / RELABELS for key, total in (await totals()).items()}
    return spent | {"relabel": median(times)}


async def _until_labelled(
    set_: Stage, name: str, key: str, value: str, cause: Awaitable[None]
) -> float:
    """Milliseconds from the start of a cause until the watch shows the label take that value."""
    seen = asyncio.Event()
    set_.watchers.append(
        lambda before, after: (
            seen.set()
            if before
            and after
            and after.name == name
            and before.labels.get(key) != after.labels.get(key) == value
            else None
        )
    )
    took = await timed(cause, asyncio.wait_for(seen.wait(), 120))
    set_.watchers.pop()
    return took * 1000


async def _p99(sample: Callable[[int], Awaitable[float]], pause: float) -> float:
    found = []
    for number in range(_SAMPLES):
        found.append(await sample(number))
        await asyncio.sleep(pause)
    return quantiles(found, n=100, method="inclusive")[-1]


async def _latencies(set_: Stage, address: str) -> Figures:
    rng = random.Random(0)
    gc.freeze()  # A pause of this process would count as the master's.

    def hand_edit(_: int) -> Awaitable[float]:
        name = rng.choice(set_.fleet.agents).name
        return _until_labelled(
            set_, name, _KERNEL, set_.labels(name)[_KERNEL], set_.label(name, _KERNEL, None)
        )

    requests = await set_.node_requests()
    await asyncio.sleep(20)
    figures: Figures = {"rest requests": await set_.node_requests() - requests}
    figures["repair"] = await _p99(hand_edit, 0.02)

    during: list[float] = []
    while len(during) < _SAMPLES:
        await set_.change_rule()
        relabelling = asyncio.create_task(set_.all_released())
        while not relabelling.done():
            during.append(await hand_edit(0))
    figures["repair in relabel"] = quantiles(during, n=100, method="inclusive")[-1]

    root = set_.folder / "real"
    await register(set_.api, node_manifest("real", description("h100")))
    agent = await set_.start_agent("real", [address], *write_machine(root, "h100", "real"))
    await until(lambda: "nvidia.com/gpu.count" in set_.labels("real"))

    async def write(number: int) -> None:
        (root / FOLDER / "site").write_text(f"serial={number}\n")

    figures["features.d"] = await _p99(
        lambda number: _until_labelled(
            set_, "real", f"{FEATURE}serial", str(number), write(number)
        ),
        0.15,
    )
    agent.kill()
    return figures


async def _failover(set_: Stage, leader: Process, ports: list[int]) -> Figures:
    fleet = set_.fleet
    follower = set_.start_master(ports[1])
    await until(lambda: "listening on" in follower.output)
    fleet.start([f"127.0.0.1:{port}" for port in ports])
    await until(lambda: fleet.ready == len(fleet.agents), 0.1)
    await asyncio.sleep(10)
    requests = await set_.node_requests()
    leader.kill()
    took = await timed(
        until(lambda: "leader now" in follower.output, 0.1),
        until(lambda: fleet.ready == len(fleet.agents), 0.1),
    )
    await asyncio.sleep(10)
    figures = {"failover": took, "failover requests": await set_.node_requests() - requests}
    fleet.stop()
    follower.kill()
    return figures


async def _floor(set_: Stage) -> float:
    """One label patch for each Node with no master running, at the best of several widths."""

    def patch_all(width: int) -> Awaitable[float]:
        names = (agent.name for agent in set_.fleet.agents)
        return timed(in_parallel(names, lambda name: set_.label(name, "floor", str(width)), width))

    return min([await patch_all(width) for width in (10, 32, 100)])
