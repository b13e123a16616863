"""Planning one large gang, and finding every position in one large dump."""

import time
from statistics import median

from bench.ours import Figures
from nodefacts_core.base.errors import Failure
from nodefacts_core.config.cluster import Config
from nodefacts_core.facts.model import Facts
from nodefacts_core.kube.objects import Pod, SchedulableNode
from nodefacts_core.kube.resources import GPU, UNIT
from nodefacts_core.kube.workloads import convert
from nodefacts_core.placement.layers import Layer
from nodefacts_core.placement.plans import Room, plan_pods
from nodefacts_core.placement.search import Placement
from nodefacts_core.placement.slots import sites_for
from nodefacts_core.topology.grouping import NodeInputs
from nodefacts_core.topology.locate import locate
from nodefacts_core.topology.sources.files import Wiring
from nodefacts_core.topology.sources.ibnetdiscover import parse_ibnetdiscover
from nodefacts_fakes.hardware.fabric import fat_tree

NODES, PODS = 5000, 1024


def measure() -> Figures:
    return {"placement": _planning(), "dump": _reading()}


def _reading() -> float:
    fabric = fat_tree(pods=20, units=20, hosts=25, rails=8, spines=32, cores=16, planes=True)
    nodes = {name: NodeInputs(Facts()) for name in fabric.hosts}
    fabric.plug("ufm", fabric.switches("spine")[:2])
    dump = "".join(fabric.records()).encode()
    times = []
    for _ in range(3):
        started = time.perf_counter()
        wiring = Wiring(infiniband=parse_ibnetdiscover(dump, "dump"))
        positions = locate(nodes, wiring, Config(), {}).positions
        times.append(time.perf_counter() - started)
        if {len(position.path) for position in positions.values()} != {3}:
            raise Failure("the benchmark's hosts did not all get three layers")
    return median(times)


def _planning() -> float:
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
    pods = [convert({"metadata": {"name": f"p{n}"}, "spec": spec}, Pod, "pod") for n in range(PODS)]
    room = Room(
        layers, lambda like: sites_for([pod.spec for pod in like], nodes, used.__getitem__, layers)
    )
    times = []
    for _ in range(5):
        started = time.perf_counter()
        result = plan_pods(pods, (), room)
        times.append(time.perf_counter() - started)
        if not isinstance(result, Placement) or len(result.nodes) != PODS:
            raise Failure("the benchmark's gang was not placed")
    return median(times)
