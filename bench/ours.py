"""Our master under a fleet, with TLS, tokens and leader election on."""

import asyncio
import gc
import random
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from statistics import median, quantiles

from bench.bare import BarePatches
from bench.cluster import (
    NOT_OURS,
    BenchCluster,
    bench_cluster,
    cpu_seconds,
    megabytes,
    timed,
    until,
)
from bench.crowd import Crowd
from bench.workload import rule_object, wanted_by
from bench.xids import is_degraded
from nodefacts_agent.sources.local import FOLDER
from nodefacts_core.base.errors import Failure
from nodefacts_core.kube.syntax import FEATURE
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import Kind
from nodefacts_fakes.cluster.nodes import node_manifest, register
from nodefacts_fakes.cluster.processes import Process, free_port
from nodefacts_fakes.hardware.catalog import description
from nodefacts_fakes.hardware.folders import write_machine

Figures = dict[str, float]

RELABELS = 3
_PAIRS = 5
_SAMPLES = 200
_REST_SECONDS = 20
# The ledger has caught up with a storm by then.
_LEDGER_SECONDS = 10
_KERNEL = f"{FEATURE}kernel-version.major"


async def measure(nodes: int, in_depth: bool) -> Figures:
    async with bench_cluster(nodes) as cluster:
        await cluster.give_identities()
        crowd, ports = await cluster.crowd(), [free_port(), free_port()]
        gc.freeze()  # A pause of this process would count as the master's.
        addresses = [f"127.0.0.1:{port}" for port in ports]
        requests, started = await cluster.node_requests(), time.monotonic()
        # The same cards fail in every storm.
        config = cluster.folder / "config.yaml"
        config.write_text("health: {disabledChecks: [repeated-fault]}")
        master = await cluster.start_leader(ports[0], f"--config={config}")
        await crowd.order("start", addresses[0])
        await cluster.all_released(master)
        figures = {"cold": time.monotonic() - started}
        figures["cold cpu"] = cpu_seconds(master)
        await check_labels(cluster)
        figures["cold requests"] = await cluster.node_requests() - requests
        figures |= await relabel(cluster, master)
        figures["rss"] = megabytes(master)
        figures["leases lost"] = master.output.count("leader now") - 1
        requests, spent = await cluster.node_requests(), cpu_seconds(master)
        await asyncio.sleep(_REST_SECONDS)
        figures["rest cpu"] = (cpu_seconds(master) - spent) / _REST_SECONDS * 1000
        figures["rest requests"] = await cluster.node_requests() - requests
        if in_depth:
            figures |= await _latencies(cluster, addresses[0])
            figures |= await _against_bare_patches(cluster, crowd, master)
            figures["storm apart"] = await _storm(cluster, crowd, "fail-apart")
            figures |= await _failover(cluster, crowd, master, ports, config)
        return figures


async def check_labels(cluster: BenchCluster) -> None:
    """Both masters are held to the same labels, on every node."""
    for name, wanted in (await wanted_by(cluster.fleet.agents, rule_object(0))).items():
        has = {k: v for k, v in cluster.labels(name).items() if not k.startswith(NOT_OURS)}
        if wrong := has.items() ^ wanted.values(Kind.LABEL).items():
            raise Failure(f"node {name} differs from what its facts give: {sorted(wrong)}")


async def relabel(cluster: BenchCluster, master: Process) -> Figures:
    async def totals() -> Figures:
        return {
            "relabel requests": await cluster.node_requests(),
            "relabel cpu": cpu_seconds(master),
            "relabel api cpu": cpu_seconds(cluster.plane.processes["kube-apiserver"]),
        }

    times, before = [], await totals()
    for _ in range(RELABELS):
        times.append(await timed(cluster.change_rule(), cluster.all_released()))
        await asyncio.sleep(1)
    spent = {key: (total - before[key]) / RELABELS for key, total in (await totals()).items()}
    return spent | {"relabel": median(times)}


async def until_labelled(
    cluster: BenchCluster, name: str, key: str, value: str, cause: Awaitable[None]
) -> float:
    """Milliseconds from the start of a cause until the watch shows the label take that value."""
    seen = asyncio.Event()

    def notice(before: LabelledNode | None, after: LabelledNode | None) -> None:
        if (
            before
            and after
            and after.name == name
            and before.labels.get(key) != after.labels.get(key) == value
        ):
            seen.set()

    cluster.watchers.append(notice)
    took = await timed(cause, asyncio.wait_for(seen.wait(), 300))
    cluster.watchers.remove(notice)
    return took * 1000


def hand_edit(cluster: BenchCluster, rng: random.Random) -> Awaitable[float]:
    return repair(cluster, rng.choice(cluster.fleet.agents).name)


def repair(cluster: BenchCluster, name: str) -> Awaitable[float]:
    """Milliseconds from the deletion of a node's label to its repair."""
    value = cluster.labels(name)[_KERNEL]
    return until_labelled(cluster, name, _KERNEL, value, cluster.label(name, _KERNEL, None))


async def _p99(sample: Callable[[int], Awaitable[float]], pause: float) -> float:
    found = []
    for number in range(_SAMPLES):
        found.append(await sample(number))
        await asyncio.sleep(pause)
    return quantiles(found, n=100, method="inclusive")[-1]


async def _latencies(cluster: BenchCluster, address: str) -> Figures:
    rng = random.Random(0)

    figures = {"repair": await _p99(lambda _: hand_edit(cluster, rng), 0.02)}

    during: list[float] = []
    while len(during) < _SAMPLES:
        await cluster.change_rule()
        relabelling = asyncio.create_task(cluster.all_released())
        while not relabelling.done():
            during.append(await hand_edit(cluster, rng))
    figures["repair in relabel"] = quantiles(during, n=100, method="inclusive")[-1]

    root = cluster.folder / "real"
    await register(cluster.api, node_manifest("real", description("h100")))
    agent = await cluster.start_agent("real", [address], *write_machine(root, "h100", "real"))
    await until(lambda: "nvidia.com/gpu.count" in cluster.labels("real"))

    async def write(number: int) -> None:
        (root / FOLDER / "site").write_text(f"serial={number}\n")

    figures["features.d"] = await _p99(
        lambda number: until_labelled(
            cluster, "real", f"{FEATURE}serial", str(number), write(number)
        ),
        0.15,
    )
    agent.kill()
    return figures


async def _against_bare_patches(cluster: BenchCluster, crowd: Crowd, master: Process) -> Figures:
    """Each relabel and each storm is timed right after bare patches, since machines drift."""
    bare = BarePatches(cluster, crowd, master)
    await bare.choose_width()
    floors, storms, of_relabels, of_storms = [], [], [], []
    for _ in range(_PAIRS):
        floors.append(floor := await bare.time())
        of_relabels.append(await timed(cluster.change_rule(), cluster.all_released()) / floor)
        storms.append(storm := await _storm(cluster, crowd, "fail"))
        of_storms.append(storm / floor)
    return {
        "floor": median(floors),
        "storm": median(storms),
        "relabel / floor": median(of_relabels),
        "storm / floor": median(of_storms),
    }


async def _storm(cluster: BenchCluster, crowd: Crowd, order: str) -> float:
    """Every node logs an Xid at once. Returns the seconds until the last has its label."""
    nodes = cluster.cache.items

    async def until_all(degraded: bool) -> None:
        names = [agent.name for agent in cluster.fleet.agents]
        while names:
            await until(lambda: is_degraded(nodes[names[-1]]) is degraded)
            names.pop()

    took = await timed(crowd.order(order), until_all(degraded=True))
    await asyncio.sleep(_LEDGER_SECONDS)
    await crowd.order("reboot")
    await until_all(degraded=False)
    await asyncio.sleep(_LEDGER_SECONDS)
    return took


async def _failover(
    cluster: BenchCluster, crowd: Crowd, leader: Process, ports: list[int], config: Path
) -> Figures:
    follower = cluster.start_master(ports[1], f"--config={config}")
    await until(lambda: "listening on" in follower.output)
    await crowd.order("start", *(f"127.0.0.1:{port}" for port in ports))
    await crowd.all_ready()
    await asyncio.sleep(10)
    requests = await cluster.node_requests()
    leader.kill()
    took = await timed(until(lambda: "leader now" in follower.output, 0.1), crowd.all_ready())
    await asyncio.sleep(10)
    figures = {"failover": took, "failover requests": await cluster.node_requests() - requests}
    await crowd.order("stop")
    follower.kill()
    return figures
