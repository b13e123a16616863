"""What the ledger costs the labels when a whole fleet fails, and `faults` on a full ledger."""

import asyncio
import gc
import random
import time
from datetime import timedelta
from pathlib import Path
from statistics import mean, median

import aiohttp
import msgspec
from msgspec.structs import replace

from bench.cluster import BenchCluster, bench_cluster, megabytes, timed, until, whole_command
from bench.ours import Figures
from bench.xids import fail, is_degraded, reboot
from nodefacts_core.base.errors import Failure
from nodefacts_core.ledger.episode import API_VERSION, GROUP, KIND, PATH, PLURAL, Episode, Metadata
from nodefacts_core.ledger.retention import MOST_IN_ALL
from nodefacts_core.node.model import LabelledNode
from nodefacts_fakes.cluster.processes import Process, free_port
from nodefacts_fakes.scenarios.lab import CRDS
from nodefacts_runtime.kube.listing import each
from nodefacts_runtime.waiting import in_parallel

# Whether each cluster has the ledger. The order cancels a drift of the machine.
_ORDER = (True, False, False, True, False, True, True, False)
_STORMS, _RUNS, _AT_REST = 2, 5, 20


async def measure(nodes: int) -> Figures:
    figures: Figures = {}
    medians: dict[bool, list[float]] = {True: [], False: []}
    lasts: dict[bool, list[float]] = {True: [], False: []}
    for has_ledger in _ORDER:
        async with bench_cluster(nodes) as cluster:
            if not has_ledger:
                await cluster.api.call("DELETE", f"{CRDS}/{PLURAL}.{GROUP}")
            master, query, http = await start_master(cluster)
            is_first = has_ledger and not figures
            if is_first:
                figures |= await _at_rest(cluster, http)
            for storm in range(_STORMS):
                delays = await _storm(cluster)
                medians[has_ledger].append(median(delays))
                lasts[has_ledger].append(max(delays))
                if has_ledger:
                    figures["ledger lag"] = await timed(
                        _until_written(cluster, nodes * (storm + 1), nodes)
                    )
                await _reboot(cluster)
                if has_ledger:
                    await _until_written(cluster, nodes * (storm + 1), 0)
            if is_first:
                figures |= await _full_ledger(cluster, master, query)
    for name, samples in (("median label", medians), ("last label", lasts)):
        figures[f"{name}, ledger"], figures[f"{name}, none"] = (
            mean(samples[True]),
            mean(samples[False]),
        )
    figures["last label, spread"] = max(lasts[False]) - min(lasts[False])
    return figures


async def start_master(
    cluster: BenchCluster, kubeconfig: Path | None = None
) -> tuple[Process, str, int]:
    await cluster.give_identities()
    port, query, http = free_port(), f"127.0.0.1:{free_port()}", free_port()
    master = await cluster.start_leader(
        port, f"--query={query}", f"--http=127.0.0.1:{http}", kubeconfig=kubeconfig
    )
    cluster.fleet.start([f"127.0.0.1:{port}"])
    await cluster.all_released(master)
    gc.freeze()  # A pause of this process would count as the master's.
    return master, query, http


async def _at_rest(cluster: BenchCluster, http: int) -> Figures:
    requests = await cluster.node_requests()
    await asyncio.sleep(_AT_REST)
    async with (
        aiohttp.ClientSession() as session,
        session.get(f"http://127.0.0.1:{http}/metrics") as answer,
    ):
        series = (await answer.text()).count('node="')
    writes = await cluster.requests(PLURAL, 'verb="(?:POST|PATCH|DELETE)"')
    objects = len(await _episodes(cluster))
    return {"healthy traces": objects + series + writes + await cluster.node_requests() - requests}


async def _storm(cluster: BenchCluster) -> list[float]:
    """Every node logs an Xid at once. Returns the seconds until each has its label."""
    delays: list[float] = []

    def note(before: LabelledNode | None, after: LabelledNode | None) -> None:
        if before and after and not is_degraded(before) and is_degraded(after):
            delays.append(time.monotonic() - started)

    cluster.watchers.append(note)
    started = time.monotonic()
    for agent in cluster.fleet.agents:
        fail(agent)
    await until(lambda: len(delays) == len(cluster.fleet.agents))
    cluster.watchers.remove(note)
    return delays


async def _reboot(cluster: BenchCluster) -> None:
    for agent in cluster.fleet.agents:
        reboot(agent)
    await until(lambda: not any(map(is_degraded, cluster.cache.items.values())), pause=0.2)
    await asyncio.sleep(3)


async def _episodes(cluster: BenchCluster) -> list[Episode]:
    return [one async for one in each(cluster.api, PATH, Episode)]


async def _until_written(cluster: BenchCluster, in_all: int, still_open: int) -> None:
    for _ in range(100):
        found = await _episodes(cluster)
        if (len(found), sum(one.is_open for one in found)) == (in_all, still_open):
            return
        await asyncio.sleep(1)
    raise Failure(f"the ledger has {len(found)} episodes, and should have {in_all}")


async def _full_ledger(cluster: BenchCluster, master: Process, query: str) -> Figures:
    """The master's own episodes are copied to random times of the last 80 days."""
    written, rng, before = await _episodes(cluster), random.Random(0), megabytes(master)

    async def copy(number: int) -> None:
        episode, back = rng.choice(written), timedelta(seconds=rng.randrange(80 * 86400))
        # They are spread over 1,000 names, so that no node passes its limit.
        node, opened_at = f"sim-{number % 1000:04}", episode.spec.opened_at - back
        spec = replace(episode.spec, node=node, opened_at=opened_at)
        status = replace(episode.status, closed_at=spec.opened_at + timedelta(hours=1))
        body = msgspec.json.decode(
            msgspec.json.encode(Episode(Metadata(f"copy-{number}"), spec, status))
        )
        await cluster.api.call("POST", PATH, {"apiVersion": API_VERSION, "kind": KIND, **body}, 60)

    await in_parallel(range(MOST_IN_ALL - len(written)), copy)
    await _until_written(cluster, MOST_IN_ALL, 0)
    figures = {"full ledger rss": megabytes(master) - before}
    kubeconfig = f"--kubeconfig={cluster.plane.kubeconfig}"
    for name, words in {
        "faults": ("faults",),
        "faults json": ("faults", "-ojson"),
        "faults of a node": ("faults", "sim-0000"),
        "status": ("status", f"--master={query}"),
        "status of a node": ("status", "sim-0000", f"--master={query}"),
    }.items():
        figures[name] = median([await whole_command(*words, kubeconfig) for _ in range(_RUNS)])
    return figures
