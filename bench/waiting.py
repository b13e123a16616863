"""`why -A` on a busy cluster, and what telling stranded workloads costs a rollout."""

import asyncio
import time
from pathlib import Path
from statistics import median

import msgspec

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
from nodefacts_fakes.scenarios.lab import NAMESPACE
from nodefacts_runtime.kube.listing import each

_NODES, _RUNS, _NODES_A_SECOND = 5000, 5, 25
# Whether the master may list the workloads in each relabel. The order cancels a drift.
_ORDER = (True, False, False, True, False, True, True, False)
_ROLES = "/apis/rbac.authorization.k8s.io/v1/clusterroles"
_ALL_BUT_WORKLOADS = [
    *("nodes", "nodes/status", "events", "secrets", "configmaps", "namespaces", "daemonsets"),
    *("leases", "tokenreviews", "hardwarefaults"),
    *("nodefeatures", "nodefeaturerules", "nodefeaturegroups"),
]


async def measure() -> Figures:
    async with bench_cluster(_NODES) as cluster:
        for agent in cluster.fleet.agents:
            agent.set_local_labels({IMAGE: "old"})
        master, _, _ = await start_master(cluster, await _masters_account(cluster))
        workloads = list(workloads_for(list(cluster.cache.items.values())))
        await create_all(cluster.api, workloads)
        figures = await _relabels(cluster, master)

        await _allow(cluster, ["*"])
        lists = await _lists(cluster)
        await _roll_out(cluster)
        stranded = {one.name for one in workloads if IMAGE in one.pod["nodeSelector"]}
        figures["last label to Events"] = await timed(_until_told(cluster, stranded))
        figures["lists in a rollout"] = await _lists(cluster) - lists
        figures["busy rss"] = megabytes(master)

        kubeconfig = f"--kubeconfig={cluster.plane.kubeconfig}"
        one = next(one for one in workloads if one.homes and one.name not in stranded)
        for name, (words, status) in {
            "why -A": (("why", "-A"), 1),
            "why of one": (("why", f"{one.kind}/{one.name}", "-n", one.namespace), 0),
            "check, busy": (("check",), 1),
            "status, busy": (("status", "sim-0000"), 0),
            "inventory models": (("inventory", "models"), 0),
        }.items():
            runs = [await whole_command(*words, kubeconfig, status=status) for _ in range(_RUNS)]
            figures[name] = median(runs)
        return figures


async def _masters_account(cluster: BenchCluster) -> Path:
    """Returns its kubeconfig."""
    api, meta = cluster.api, {"name": "master"}
    accounts = f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts"
    await api.call("POST", accounts, {"metadata": meta})
    await api.call("POST", _ROLES, {"metadata": meta})
    binding = {
        "roleRef": {"kind": "ClusterRole", **meta},
        "subjects": [{"kind": "ServiceAccount", "namespace": NAMESPACE, **meta}],
    }
    await api.call("POST", _ROLES.replace("roles", "rolebindings"), {"metadata": meta, **binding})
    await _allow(cluster, ["*"])
    answer = await api.call(
        "POST", f"{accounts}/master/token", {"spec": {"expirationSeconds": 7200}}
    )
    token = msgspec.json.decode(answer)["status"]["token"]
    return cluster.plane.write_kubeconfig(cluster.folder / "master.kubeconfig", token)


async def _allow(cluster: BenchCluster, resources: list[str]) -> None:
    rule = {"apiGroups": ["*"], "resources": resources, "verbs": ["*"]}
    await cluster.api.call("PATCH", f"{_ROLES}/master", {"rules": [rule]})


async def _relabels(cluster: BenchCluster, master: Process) -> Figures:
    """One master on one cluster relabels it, with the right to list workloads and without."""
    times: dict[bool, list[float]] = {True: [], False: []}
    lists = await _lists(cluster)
    for may_list in _ORDER:
        await _allow(cluster, ["*"] if may_list else _ALL_BUT_WORKLOADS)
        times[may_list].append(await timed(cluster.change_rule(), cluster.all_released()))
        await _until_idle(master)
    return {
        "relabel, telling": median(times[True]),
        "relabel, silent": median(times[False]),
        "lists in a relabel": (await _lists(cluster) - lists) / len(times[True]),
    }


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
    return await cluster.requests("cronjobs", 'code="200".*verb="LIST"')
