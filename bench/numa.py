"""What NodeResourceTopology objects cost: writes at rest, and an Xid's delay while pods start."""

import asyncio
import gc
import itertools
import random
import time
from pathlib import Path
from statistics import quantiles

import msgspec

from bench.cluster import BenchCluster, bench_cluster, megabytes, timed, until
from bench.health import start_healthy, xid_latency
from bench.ours import Figures
from nodefacts_agent.numa.sysfs import NODES
from nodefacts_core.kube.resources import GPU
from nodefacts_core.numa.fingerprint import PodId, fingerprint_of
from nodefacts_core.numa.objects import PATH, PLURAL, TopologyObject
from nodefacts_core.numa.report import Amount, NumaReport, Zone
from nodefacts_fakes.cluster.pod_resources import serving_pods
from nodefacts_fakes.cluster.pods import PodName
from nodefacts_fakes.cluster.processes import free_port
from nodefacts_fakes.cluster.tokens import create
from nodefacts_fakes.scenarios.fleet import SimulatedAgent
from nodefacts_fakes.scenarios.lab import install_crds
from nodefacts_master.numa.crd import NUMA_CRD
from nodefacts_proto.numa import encode_numa
from nodefacts_runtime.kube.cluster import Sink, WatchSpec

_STARTS_PER_SECOND = 10
# This is two of an agent's polls.
_AT_REST = 130
# The node with a real agent gets the Xids, and so large a share of the pods.
_REAL, _REAL_SHARE = "real", 0.1
_KUBELET = "var/lib/kubelet"


class _Objects(Sink):
    """It notes how long each awaited fingerprint takes to appear in its object."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        self.awaited: dict[str | int, float] = {}
        self.delays: list[float] = []

    def update(self, item: msgspec.Raw) -> None:
        found = msgspec.json.decode(item, type=TopologyObject)
        self.names.add(found.metadata.name)
        for attribute in found.attributes:
            if since := self.awaited.pop(attribute.value, None):
                self.delays.append(time.monotonic() - since)


class _Pods:
    def __init__(self, cluster: BenchCluster, objects: _Objects) -> None:
        self._cluster, self._objects = cluster, objects
        self._simulated: dict[str, list[PodId]] = {}
        self.of_real_node: dict[PodName, list[int]] = {}

    async def keep_starting(self) -> None:
        rng, began = random.Random(0), time.monotonic()
        for number in itertools.count():
            await asyncio.sleep(began + number / _STARTS_PER_SECOND - time.monotonic())
            name = f"pod-{number}"
            if rng.random() < _REAL_SHARE:
                node = self._start_on_real_node(name)
            else:
                node = self._start_on(rng.choice(self._cluster.fleet.agents), name)
            spec = {"nodeName": node, "containers": [{"name": "main", "image": "main"}]}
            pod = {"metadata": {"name": name}, "spec": spec}
            self._cluster.spawn(create(self._cluster.api, "/api/v1/namespaces/default/pods", pod))

    def _start_on_real_node(self, name: str) -> str:
        self.of_real_node[PodName("default", name)] = []
        (self._cluster.folder / _REAL / _KUBELET / "pods" / name).mkdir(parents=True)
        return _REAL

    def _start_on(self, agent: SimulatedAgent, name: str) -> str:
        pods = self._simulated.setdefault(agent.name, [])
        pods.append(PodId("default", name))
        self._objects.awaited[fingerprint_of(pods)] = time.monotonic()
        _report(agent, pods)
        return agent.name


async def measure(nodes: int) -> Figures:
    async with bench_cluster(nodes) as cluster:
        objects, port = _Objects(), free_port()
        pods = _Pods(cluster, objects)
        await install_crds(cluster.api, [NUMA_CRD])
        account = {"metadata": {"name": "default"}}
        await create(cluster.api, "/api/v1/namespaces/default/serviceaccounts", account)
        cluster.spawn(cluster.api.follow(WatchSpec(PATH, objects, lambda: (500, 300))))
        await cluster.give_identities()
        master = await cluster.start_leader(port, "--numa")
        for agent in cluster.fleet.agents:
            agent.outbox.reports_numa = True
            _report(agent, [])
        cluster.fleet.start([f"127.0.0.1:{port}"])
        await cluster.all_released(master)
        figures = {"last label to objects": await timed(until(lambda: len(objects.names) == nodes))}

        root = cluster.folder / _REAL
        agent_process = await start_healthy(cluster, port, _REAL, "h100-rdma", "--numa")
        _add_numa_files(root)
        async with serving_pods(root, lambda: pods.of_real_node):
            await until(lambda: _REAL in objects.names)
            gc.freeze()  # A pause of this process would count as the master's.
            before = await _writes(cluster)
            await asyncio.sleep(_AT_REST)
            figures["numa writes at rest"] = await _writes(cluster) - before
            figures["numa agent rss"] = megabytes(agent_process)

            starting = asyncio.create_task(pods.keep_starting())
            figures["xid, pods starting"] = (await xid_latency(cluster, root, None))["xid"]
            starting.cancel()
        figures["pod to object"] = 1000 * quantiles(objects.delays, n=100, method="inclusive")[-1]
        return figures


def _report(agent: SimulatedAgent, pods: list[PodId]) -> None:
    amounts = (
        Amount("cpu", 112, 108, max(108 - 4 * len(pods), 0)),
        Amount("hugepages-1Gi", 2**36, 2**36, 2**36),
        Amount("memory", 2**40, 2**39, 2**39),
        Amount(GPU, 4, 4, 4),
    )
    zones = (Zone(0, (10, 21), amounts), Zone(1, (21, 10), amounts))
    agent.outbox.publish_numa(encode_numa(NumaReport(zones, fingerprint=fingerprint_of(pods))))


def _add_numa_files(root: Path) -> None:
    files = {
        f"{NODES}/node0/cpulist": "0-111",
        f"{NODES}/node0/distance": "10",
        f"{NODES}/node0/meminfo": "Node 0 MemTotal: 1056000000 kB",
        f"{_KUBELET}/config.yaml": "topologyManagerPolicy: single-numa-node",
    }
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(f"{text}\n")


async def _writes(cluster: BenchCluster) -> int:
    return await cluster.requests(PLURAL, 'verb="(?:POST|PATCH|PUT|DELETE)"')
