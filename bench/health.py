"""What health costs, and how fast it is: real agents on eight fake GPUs, and their kernel logs."""

import asyncio
import random
import re
from pathlib import Path
from statistics import median, quantiles

from bench.cluster import BenchCluster, bench_cluster, megabytes, until
from bench.ours import Figures, until_labelled
from bench.problem_detector import ProblemDetector
from bench.release import release_environment
from bench.xids import FAILURE, RECOVERY, XID
from nodefacts_core.health.label_names import HEALTH
from nodefacts_core.health.record import Stored
from nodefacts_core.node.ownership import stored_health
from nodefacts_fakes.cluster.nodes import node_manifest, register
from nodefacts_fakes.cluster.processes import Process, free_port
from nodefacts_fakes.hardware.catalog import description
from nodefacts_fakes.hardware.folders import log_to_kernel, write_machine
from nodefacts_runtime.kube.cluster import NODES

REPEATS = 800_000
_SAMPLES = 200
# Two polls.
_AT_REST = 130
_SIDE_BY_SIDE = 40


async def measure(peers: Path | None) -> Figures:
    async with bench_cluster(1) as cluster:
        await cluster.give_identities()
        port = free_port()
        await cluster.start_leader(port)
        agent = await start_healthy(cluster, port, "today", "h100-rdma")
        old = release_environment(cluster.folder / "release")
        released = await start_healthy(cluster, port, "released", "h100", **old)

        requests = await cluster.node_requests()
        await asyncio.sleep(_AT_REST)
        figures: Figures = {"healthy requests": await cluster.node_requests() - requests}
        stored = _record(cluster, "today")
        figures["record"] = sum(len(text or "") for text in stored)
        figures["health rss"] = megabytes(agent) - megabytes(released)
        released.kill()
        figures |= await xid_latency(cluster, cluster.folder / "today", peers)
        return figures | await _flood(cluster, agent, cluster.folder / "today")


async def start_healthy(
    cluster: BenchCluster, port: int, node: str, machine: str, *more_flags: str, **env: str
) -> Process:
    await register(cluster.api, node_manifest(node, description(machine)))
    flags = write_machine(cluster.folder / node, machine, node)
    # The release's `--gpus` files have no serial number.
    gpus = cluster.folder / node / "gpus.yaml"
    gpus.write_text(re.sub(r"(?m)^ +serial: .*\n", "", gpus.read_text()))
    agent = await cluster.start_agent(node, [f"127.0.0.1:{port}"], *flags, *more_flags, **env)
    await _until_healthy(cluster, node)
    return agent


def _record(cluster: BenchCluster, node: str) -> Stored:
    return stored_health(cluster.cache.items[node].annotations)


async def _until_healthy(cluster: BenchCluster, node: str) -> None:
    await until(lambda: node in cluster.cache.items and cluster.labels(node).get(HEALTH) == "ok")


async def xid_latency(cluster: BenchCluster, root: Path, peers: Path | None) -> Figures:
    async def log(message: str) -> None:
        log_to_kernel(root, message)

    detector, rng = ProblemDetector(cluster, _SIDE_BY_SIDE), random.Random(0)
    if peers:
        await detector.start(peers)
    samples, theirs = [], []
    for number in range(1, _SAMPLES + 1):
        # The peer polls, so its lines come at random moments.
        if peers and number <= _SIDE_BY_SIDE:
            await asyncio.sleep(rng.uniform(0, 1))
            theirs.append(await detector.time_fault(number - 1))
        samples.append(await until_labelled(cluster, root.name, HEALTH, "degraded", log(FAILURE)))
        await until_labelled(cluster, root.name, HEALTH, "ok", log(RECOVERY))
        # A label that keeps changing is damped, which a new Node is not.
        if number % 2 == 0:
            await cluster.api.call("DELETE", f"{NODES}/{root.name}")
            await until(lambda: root.name not in cluster.cache.items)
            await register(cluster.api, node_manifest(root.name, description("h100-rdma")))
            await _until_healthy(cluster, root.name)
    figures = {"xid": quantiles(samples, n=100, method="inclusive")[-1]}
    if theirs:
        figures |= {"xid at rest": median(samples[: len(theirs)]), "detector": median(theirs)}
    return figures


async def _flood(cluster: BenchCluster, agent: Process, root: Path) -> Figures:
    requests, before = await cluster.node_requests(), megabytes(agent)
    for _ in range(REPEATS // 1000):
        log_to_kernel(
            root, *[f"{XID}79, pid=4242, name=python, GPU has fallen off the bus."] * 1000
        )
        await asyncio.sleep(0.01)
    await until(lambda: cluster.labels(root.name).get(HEALTH) == "degraded")
    # This one shows that the agent has read all that came before it.
    log_to_kernel(root, f"{XID}54")
    await until(lambda: '"code":54' in (_record(cluster, root.name).health or ""))
    flood_requests = await cluster.node_requests() - requests - 1
    return {"flood requests": flood_requests, "flood rss": megabytes(agent) - before}
