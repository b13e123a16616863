"""NFD's master, given as NodeFeature objects what its workers and GFD would have reported."""

import gc
import time
from collections.abc import Mapping
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import Any

from bench.cluster import BenchCluster, bench_cluster, megabytes, until
from bench.ours import Figures, check_labels, relabel
from bench.workload import wanted_by
from nodefacts_core.facts.model import Facts, Feature, ok
from nodefacts_core.facts.nodefeature import features_json
from nodefacts_core.node.outputs import Kind
from nodefacts_core.node.ownership import NFD
from nodefacts_fakes.scenarios.fleet import SimulatedAgent
from nodefacts_fakes.scenarios.lab import NAMESPACE
from nodefacts_runtime.kube.cluster import NFD_API
from nodefacts_runtime.waiting import in_parallel

# NFD would listen on every interface. With a port that cannot exist, it goes on without.
NO_PORT = "-port=-1"
_READ_BY_RULES = ("NUMA", "VFIO_PCI")


class Clock(Enum):
    # The NodeFeature objects exist before the clock starts.
    MASTER_ALONE = auto()
    # They are written once the master has started, as our agents report only then.
    WITH_WORKERS = auto()


async def measure(nodes: int, peers: Path, tuned: bool, clock: Clock) -> Figures:
    async with bench_cluster(nodes) as cluster:
        built_in = await wanted_by(cluster.fleet.agents)
        wanted = {name: desired.values(Kind.LABEL) for name, desired in built_in.items()}
        objects = [
            _node_feature(agent, wanted[agent.name], tuned) for agent in cluster.fleet.agents
        ]
        gc.freeze()  # A pause of this process would count as the master's.

        async def publish_all() -> None:
            path = f"{NFD_API}/namespaces/{NAMESPACE}/nodefeatures"
            width = 16 if tuned else 4
            await in_parallel(objects, lambda one: cluster.api.call("POST", path, one, 120), width)

        if clock is Clock.MASTER_ALONE:
            await publish_all()
        flags = [f"-kubeconfig={cluster.plane.kubeconfig}", "-config=/dev/null", NO_PORT]
        flags += ["-nfd-api-parallelism=100"] if tuned else []
        requests, started = await cluster.node_requests(), time.monotonic()
        env = {"KUBERNETES_NAMESPACE": NAMESPACE, "NODE_NAME": cluster.fleet.agents[0].name}
        master = cluster.start("nfd", [peers / "nfd-master", *flags], **env)
        if clock is Clock.WITH_WORKERS:
            await publish_all()
        await cluster.all_released(master)
        # NFD labels a Node by the rules alone if it comes to it before its object.
        for name, labels in wanted.items():
            await until(partial(_has_all, cluster, name, labels))
        figures = {"cold": time.monotonic() - started}
        await check_labels(cluster)
        figures["cold requests"] = await cluster.node_requests() - requests
        return figures | await relabel(cluster, master) | {"rss": megabytes(master)}


def _has_all(cluster: BenchCluster, name: str, keys: Mapping[str, str]) -> bool:
    return keys.keys() <= cluster.cache.items[name].labels.keys()


def _node_feature(agent: SimulatedAgent, labels: dict[str, str], tuned: bool) -> dict[str, Any]:
    facts = Facts(agent.facts)
    if tuned:
        options = facts.attributes("kernel.config")
        facts["kernel.config"] = ok(Feature(attributes={n: options[n] for n in _READ_BY_RULES}))
    return {
        "apiVersion": NFD_API.removeprefix("/apis/"),
        "kind": "NodeFeature",
        "metadata": {"name": agent.name, "labels": {f"{NFD}node-name": agent.name}},
        "spec": {"features": features_json(facts), "labels": labels},
    }
