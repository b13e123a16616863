"""The questions about the whole fleet, and what they cost the master's other work."""

import asyncio
import gc
import random
from statistics import median, quantiles

from bench.cluster import BenchCluster, bench_cluster, megabytes, whole_command
from bench.ours import Figures, hand_edit
from nodefacts_fakes.cluster.processes import free_port

NODES = 5000
_RUNS = 5
_QUESTIONS = {"inventory": ("inventory", "gpus"), "outliers": ("outliers",)}


async def measure() -> Figures:
    async with bench_cluster(NODES) as cluster:
        await cluster.give_identities()
        port, query = free_port(), f"127.0.0.1:{free_port()}"
        master = await cluster.start_leader(port, f"--query={query}")
        cluster.fleet.start([f"127.0.0.1:{port}"])
        await cluster.all_released(master)
        gc.freeze()  # A pause of this process would count as the master's.
        before, figures = megabytes(master), {}
        repairs: list[float] = []
        editing = asyncio.create_task(keep_editing(cluster, repairs))
        for name, words in _QUESTIONS.items():
            figures[name] = median(
                [await whole_command(*words, f"--master={query}") for _ in range(_RUNS)]
            )
        editing.cancel()
        figures["repair in query"] = quantiles(repairs, n=100, method="inclusive")[-1]
        return figures | {"fleet rss": before, "query growth": megabytes(master) / before}


async def keep_editing(cluster: BenchCluster, repairs: list[float]) -> None:
    rng = random.Random(0)
    while True:
        repairs.append(await hand_edit(cluster, rng))
        await asyncio.sleep(0.02)
