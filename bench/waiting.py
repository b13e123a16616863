"""`why -A` on a busy cluster, and what telling stranded workloads costs a rollout."""

import asyncio
import re
import time
from statistics import median

from bench.cluster import (
    BenchCluster,
    bench_cluster,
    cpu_seconds,
    megabytes,
    timed,
    until,
    whole_command,
)
from bench.on_call import start_master
from bench.ours import Figures
from bench.teams import IMAGE, create_all, workloads_for
from nodefacts_core.base.errors import Failure
from nodefacts_core.reports.told import StrandedEvent
from nodefacts_core.waiting.stranding import STRANDED
from nodefacts_fakes.cluster.processes import Process
from nodefacts_runtime.kube.listing import each

_NODES, _RUNS, _RELABELS = 5000, 5, 3
_NODES_A_SECOND = 25


async def measure() -> Figures:
    async with bench_cluster(_NODES) as cluster:
        for agent in cluster.fleet.agents:
            agent.set_local_labels({IMAGE: "old"})
        master, _, _ = await start_master(cluster)
        figures = {"relabel, empty": await _relabel(cluster, master)}
        before = megabytes(master)
        workloads = list(workloads_for(list(cluster.cache.items.values())))
        await create_all(cluster.api, workloads)

        lists = await _lists(cluster)
        figures["relabel, busy"] = await _relabel(cluster, master)
        figures["lists in a relabel"] = (await _lists(cluster) - lists) / _RELABELS
        lists = await _lists(cluster)
        await _roll_out(cluster)
        stranded = {one.name for one in workloads if IMAGE in one.pod["nodeSelector"]}
        figures["last label to Events"] = await timed(_until_told(cluster, stranded))
        figures["lists in a rollout"] = await _lists(cluster) - lists
        figures["lookout rss"] = megabytes(master) - before

        kubeconfig = f"--kubeconfig={cluster.plane.kubeconfig}"
        first = workloads[2]
        for name, (words, status) in {
            "why -A": (("why", "-A"), 1),
            "why of one": (("why", f"{first.kind}/{first.name}", "-n", first.namespace), 0),
            "check, busy": (("check",), 1),
            "inventory models": (("inventory", "models"), 0),
        }.items():
            runs = [await whole_command(*words, kubeconfig, status=status) for _ in range(_RUNS)]
            figures[name] = median(runs)
        return figures


async def _relabel(cluster: BenchCluster, master: Process) -> float:
    """Each relabel starts once the master is idle, so that it does not pay for the one before."""
    times = []
    for _ in range(_RELABELS):
        times.append(await timed(cluster.change_rule(), cluster.all_released()))
        await _until_idle(master)
    return median(times)


async def _until_idle(master: Process) -> None:
    while True:
        spent = cpu_seconds(master)
        await asyncio.sleep(5)
        if cpu_seconds(master) - spent < 0.5:
            return


async def _roll_out(cluster: BenchCluster) -> None:
    """The nodes get a new image one after another, so most changes strand nobody."""
    started = time.monotonic()
    for number, agent in enumerate(cluster.fleet.agents):
        await asyncio.sleep(started + number / _NODES_A_SECOND - time.monotonic())
        agent.set_local_labels({IMAGE: "new"})
    nodes = cluster.cache.items
    await until(lambda: all(node.labels[IMAGE] == "new" for node in nodes.values()), pause=0.1)


async def _until_told(cluster: BenchCluster, names: set[str]) -> None:
    path = f"/api/v1/events?fieldSelector=reason%3D{STRANDED}"
    for _ in range(600):
        told = {one.involved_object.name async for one in each(cluster.api, path, StrandedEvent)}
        if told == names:
            return
        await asyncio.sleep(0.2)
    raise Failure(f"these workloads were told wrongly, or were not told: {sorted(told ^ names)}")


async def _lists(cluster: BenchCluster) -> int:
    """Each reading of the workloads has one page of CronJobs, which the API server counts."""
    counters = (await cluster.api.call("GET", "/metrics", timeout=60)).decode()
    lines = r'^apiserver_request_total\{.*resource="cronjobs".*verb="LIST".* (\d+)$'
    return sum(map(int, re.findall(lines, counters, re.MULTILINE)))
