"""Each command, on a small fleet of racks and on a large one.

Faults come all the while, to show how long a command keeps the master from them.
"""

import asyncio
import json
import random
import signal
from itertools import cycle
from statistics import median

from bench import xids
from bench.cluster import BenchCluster, until, whole_command
from bench.delivery import Racks, racks_of
from bench.ours import Figures, until_labelled
from bench.workload import rule_object
from nodefacts_core.health.label_names import HEALTH
from nodefacts_core.reconcile.pace import Pace
from nodefacts_fakes.scenarios.fleet import SimulatedAgent

SIZES = (10, 10_000)
_POD = {
    "apiVersion": "v1",
    "kind": "Pod",
    "metadata": {"name": "trainer"},
    "spec": {
        "nodeSelector": {"nvidia.com/gpu.family": "blackwell"},
        "containers": [{"name": "main", "resources": {"limits": {"nvidia.com/gpu": "4"}}}],
    },
}
_GANG = """
kind: ClusterNetworkTopology
apiVersion: scheduling.koordinator.sh/v1alpha1
metadata: {name: default}
spec:
  networkTopologySpec:
    - {topologyLayer: Pod, labelKey: [alibabacloud.com/point-of-delivery]}
    - {topologyLayer: Switch, labelKey: [alibabacloud.com/asw-id], parentTopologyLayer: Pod}
    - {topologyLayer: NodeTopologyLayer, parentTopologyLayer: Switch}
---
kind: JobNetworkTopology
apiVersion: scheduling.koordinator.sh/v1alpha1
metadata: {name: train}
spec: {workerNum: 8, topologyStrategy: [{layer: Pod, strategy: MustGather}]}
---
kind: Job
apiVersion: batch/v1
metadata: {name: train}
spec:
  parallelism: 8
  template:
    metadata: {labels: {network-topology-job-name: train}}
    spec: {containers: [{name: main, resources: {limits: {nvidia.com/gpu: 4}}}]}
"""
# These need no cluster, so they are timed beside the small fleet alone.
_OF_ONE_MACHINE = (
    *("labels --fake=h100-rdma", "facts --fake=h100-rdma", "health --fake=h100-worn"),
    *("affinity --fake=h100-rdma", "test deploy/examples/tests", "sanitize NVIDIA-H100", "demo"),
)


def _commands(racks: Racks, node: str) -> dict[str, tuple[str, ...]]:
    folder = racks.cluster.folder
    (folder / "pod.json").write_text(json.dumps(_POD))
    (folder / "rules.json").write_text(json.dumps(rule_object(99)))
    (folder / "gang.yaml").write_text(_GANG)
    whole = (
        *("status", "health", "faults", "check", "why -A", "outliers", "topology"),
        *("inventory models", "inventory nodes", "inventory gpus", "inventory nics", "preflight"),
        *("status NODE", "health NODE", "faults NODE", "explain NODE", "history NODE"),
        *(
            "expect NODE --selector=",
            "facts --node NODE",
            "labels --node NODE",
            "accept NODE --dry-run",
        ),
        *("quarantine NODE --reason=test --dry-run", "approve --dry-run"),
        *("why -f POD", "diff --rules RULES", "report PAGE"),
        *("outliers --expect EXPECT", "history --since=1h"),
        *("fit -f GANG", "ungate", "adopt --dry-run", "prune --dry-run"),
    )
    files = {"POD": "pod.json", "RULES": "rules.json", "PAGE": "fleet.html", "GANG": "gang.yaml"}
    values = {word: str(folder / name) for word, name in files.items()}
    values |= {"NODE": node, "EXPECT": str(racks.expect)}
    return {line: tuple(values.get(word, word) for word in line.split()) for line in whole}


async def measure(nodes: int) -> Figures:
    async with racks_of(nodes, episodes=nodes) as racks:
        cluster, figures, repeats = racks.cluster, {}, 3 if nodes < 1000 else 1
        kubeconfig = f"--kubeconfig={cluster.plane.kubeconfig}"
        named, *others = (
            agent for agent in cluster.fleet.agents if cluster.labels(agent.name)[HEALTH] == "ok"
        )
        # In a small fleet the same nodes would fail so often that their labels were damped.
        faults, is_large = _Faults(cluster, others), nodes >= 1000
        for line, words in _commands(racks, named.name).items():
            done = asyncio.Event()
            failing = asyncio.create_task(faults.until(done)) if is_large else None
            runs = [await whole_command(*words, kubeconfig, status=None) for _ in range(repeats)]
            done.set()
            figures[f"command: {line}"] = median(runs)
            if failing:
                figures[f"xid during: {line}"] = max(await failing)
        if is_large:
            figures["xid in a handover of racks"] = await _hand_over(racks, faults)
        for line in () if is_large else _OF_ONE_MACHINE:
            runs = [await whole_command(*line.split(), status=None) for _ in range(repeats)]
            figures[f"command: {line}"] = median(runs)
        return figures


async def _hand_over(racks: Racks, faults: "_Faults") -> float:
    """The new leader works out every position in the network meanwhile."""
    follower, fleet, done = racks.start_follower(), racks.cluster.fleet, asyncio.Event()
    await until(lambda: "listening on" in follower.output, 0.2)
    racks.master.popen.send_signal(signal.SIGTERM)
    failing = asyncio.create_task(faults.until(done))
    await asyncio.sleep(max(Pace(len(fleet.agents)).allowance, 5))
    await until(lambda: fleet.ready == len(fleet.agents), 0.5)
    done.set()
    return max(await failing)


class _Faults:
    def __init__(self, cluster: BenchCluster, agents: list[SimulatedAgent]) -> None:
        self._cluster, self._agents = cluster, cycle(random.Random(0).sample(agents, len(agents)))

    async def until(self, done: asyncio.Event) -> list[float]:
        """Returns the seconds that each fault, and each repair, has taken to its label."""
        delays: list[float] = []
        while not done.is_set() or len(delays) < 2:
            agent = next(self._agents)
            delays.append(await self._time(agent, "degraded") / 1000)
            delays.append(await self._time(agent, "ok") / 1000)
            await asyncio.sleep(0.2)
        return delays

    async def _time(self, agent: SimulatedAgent, verdict: str) -> float:
        async def cause() -> None:
            (xids.fail if verdict == "degraded" else xids.reboot)(agent)

        return await until_labelled(self._cluster, agent.name, HEALTH, verdict, cause())
