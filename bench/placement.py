"""Planning one large gang, from Node objects to a node for each pod."""

import time
from statistics import median

from bench.ours import Figures
from nodefacts_core.base.errors import Failure
from nodefacts_core.kube.objects import PodSpec, SchedulableNode
from nodefacts_core.kube.resources import GPU, UNIT
from nodefacts_core.kube.workloads import convert
from nodefacts_core.placement.layers import Layer
from nodefacts_core.placement.search import Placement, place
from nodefacts_core.placement.slots import sites_for

NODES, PODS = 5000, 1024


def measure() -> Figures:
    layers = (Layer("pod", ("pod",)), Layer("asw", ("asw",)))
    status = {
        "allocatable": {GPU: "8", "cpu": "128", "pods": "110"},
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    labels = ({"pod": f"pod-{n // 1250}", "asw": f"asw-{n // 25}"} for n in range(NODES))
    nodes = [
        convert(
            {"metadata": {"name": f"n{n}", "labels": has}, "status": status},
            SchedulableNode,
            "node",
        )
        for n, has in enumerate(labels)
    ]
    used = {node.name: {GPU: index % 9 * UNIT} for index, node in enumerate(nodes)}
    spec = {"containers": [{"resources": {"limits": {GPU: "4", "cpu": "32"}}}]}
    specs = [convert(spec, PodSpec, "pod") for _ in range(PODS)]
    times = []
    for _ in range(5):
        started = time.perf_counter()
        result = place(sites_for(specs, nodes, used.__getitem__, layers), PODS, ())
        times.append(time.perf_counter() - started)
        if not isinstance(result, Placement) or len(result.nodes) != PODS:
            raise Failure("the benchmark's gang was not placed")
    return {"placement": median(times)}
