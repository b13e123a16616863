"""NFD's master, given as NodeFeature objects what its workers and GFD would have reported."""

import time
from pathlib import Path
from typing import Any

from bench.cluster import bench_cluster, megabytes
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


async def measure(nodes: int, peers: Path, tuned: bool) -> Figures:
    async with bench_cluster(nodes) as cluster:
        built_in = await wanted_by(cluster.fleet.agents)

        async def publish(agent: SimulatedAgent) -> None:
            body = _node_feature(agent, built_in[agent.name].values(Kind.LABEL), tuned)
            await cluster.api.call(
                "POST", f"{NFD_API}/namespaces/{NAMESPACE}/nodefeatures", body, 120
            )

        await in_parallel(cluster.fleet.agents, publish, 4)
        flags = [f"-kubeconfig={cluster.plane.kubeconfig}", "-config=/dev/null", NO_PORT]
        flags += ["-nfd-api-parallelism=100"] if tuned else []
        requests, started = await cluster.node_requests(), time.monotonic()
        env = {"KUBERNETES_NAMESPACE": NAMESPACE, "NODE_NAME": cluster.fleet.agents[0].name}
        master = cluster.start("nfd", [peers / "nfd-master", *flags], **env)
        await cluster.all_released(master)
        figures = {"cold": time.monotonic() - started}
        await check_labels(cluster)
        figures["cold requests"] = await cluster.node_requests() - requests
        return figures | await relabel(cluster, master) | {"rss": megabytes(master)}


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
