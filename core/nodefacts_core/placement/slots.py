"""How many of a gang's pods each node has room for."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import msgspec

from nodefacts_core.health.label_names import HEALTH, RDMA_HEALTH
from nodefacts_core.kube.constraints import expressions, label_obstacle, taint_obstacle
from nodefacts_core.kube.objects import Pod, PodSpec, SchedulableNode
from nodefacts_core.kube.resources import UNIT, requests_of, thousandths
from nodefacts_core.placement.layers import Layers
from nodefacts_core.placement.models import model_of

# What is taken on a node, by its name.
Usage = Callable[[str], Mapping[str, int]]

# A need whose name starts with one of these is something of which every node has one.
HOST_PORT, ANTI_AFFINITY = "host port ", "distance from "
_ACCELERATOR = re.compile(r"[^ ]+/.*(?:gpu|mig-|gaudi|neuron|tpu|npu|i915|\bxe\b)")


@dataclass(frozen=True, slots=True)
class Site:
    name: str
    # From the top layer down. An empty step is a missing label.
    path: tuple[str, ...]
    slots: int
    # Why there are no slots.
    cause: str = ""
    # What is left of each thing that the pods need.
    free: Mapping[str, int] = field(default_factory=dict, compare=False)
    # For pods that need none, and so should leave such nodes to others.
    has_accelerators: bool = False
    # The hardware that the pods need is known to be well. Such nodes are taken first.
    is_ok: bool = True
    # That of its GPUs, for pods that need one.
    model: str = ""


def needs_of(spec: PodSpec) -> Counter[str]:
    """A pod's requests, and its ports on the host."""
    needs = requests_of(spec)
    sidecars = (one for one in spec.init_containers if one.restart_policy == "Always")
    for container in (*spec.containers, *sidecars):
        for port in container.ports:
            # In a template the API server has not yet made hostNetwork's ports host ports.
            if number := port.host_port or (port.container_port if spec.host_network else 0):
                needs[f"{HOST_PORT}{number}/{port.protocol}"] = UNIT
    return needs


def used_in(first: Mapping[str, Counter[str]], *others: Mapping[str, Counter[str]]) -> Usage:
    """Adds up what each of these takes, by node."""
    nothing: Counter[str] = Counter()
    return lambda node: sum((one[node] for one in others if node in one), first.get(node, nothing))


def has_accelerator(names: Iterable[str]) -> bool:
    return any(map(_ACCELERATOR.match, names))


def wants_accelerator(pod: Pod) -> bool:
    containers = (*pod.spec.containers, *pod.spec.init_containers)
    amounts = (one.resources.limits | one.resources.requests for one in containers)
    return has_accelerator(name for own in amounts for name, text in own.items() if text != "0")


def demand_of(specs: Iterable[PodSpec]) -> Counter[str]:
    """Takes the largest need of these pods, so that any of them fits any slot."""
    demand: Counter[str] = Counter()
    for spec in specs:
        demand |= needs_of(spec)
    return demand


def sites_for(
    specs: Iterable[PodSpec], nodes: Iterable[SchedulableNode], used: Usage, layers: Layers
) -> list[Site]:
    distinct = list({shape_of(spec): spec for spec in specs}.values())
    demand = demand_of(distinct)
    is_accelerated = has_accelerator(demand)
    # A pod that selects on a health label, as a diagnostic does, has made its own choice.
    selected = {expression.key for spec in distinct for expression in expressions(spec)}
    vital = [key for key in (HEALTH, RDMA_HEALTH) if is_accelerated and key not in selected]
    sites = []
    for node in nodes:
        path = tuple([layer.value_on(node.labels) for layer in layers])
        model = model_of(node.labels) if is_accelerated else ""
        if cause := _obstacle(distinct, vital, node):
            sites.append(Site(node.name, path, 0, cause, model=model))
            continue
        allocatable, free = node.status.allocatable, free_on(node, demand, used(node.name))
        slots, cause = slots_in(free, demand)
        has_some = is_accelerated or has_accelerator(k for k, v in allocatable.items() if v != "0")
        is_ok = _is_ok(vital, node)
        sites.append(Site(node.name, path, slots, cause, free, has_some, is_ok, model))
    return sites


def free_on(
    node: SchedulableNode, needs: Iterable[str], taken: Mapping[str, int]
) -> dict[str, int]:
    return {name: capacity_of(node, name) - taken.get(name, 0) for name in needs}


def slots_in(free: Mapping[str, int], demand: Mapping[str, int]) -> tuple[int, str]:
    """Counts the pods that fit in what is free. If none does, it gives the cause too."""
    slots, scarcest = min((free[name] // amount, name) for name, amount in demand.items())
    if slots > 0:
        return slots, ""
    if scarcest.startswith(ANTI_AFFINITY):
        return 0, "pod anti-affinity"
    return 0, f"{scarcest} in use" if scarcest.startswith(HOST_PORT) else f"Insufficient {scarcest}"


def shape_of(spec: PodSpec) -> bytes:
    """The shape is equal for pods that can go to the same nodes and take the same room."""
    placing = (spec.node_selector, spec.terms, spec.tolerations, spec.host_network)
    sizes = (spec.containers, spec.init_containers, spec.resources, spec.overhead)
    return msgspec.msgpack.encode((placing, sizes))


def capacity_of(node: SchedulableNode, name: str) -> int:
    if name.startswith((HOST_PORT, ANTI_AFFINITY)):
        return UNIT
    return thousandths(node.status.allocatable.get(name, "0"))


def _is_ok(vital: list[str], node: SchedulableNode) -> bool:
    # A node with no RDMA adapter has no label for it, and lacks nothing.
    health = {HEALTH: node.labels.get(HEALTH), RDMA_HEALTH: node.labels.get(RDMA_HEALTH, "ok")}
    return all(health[key] == "ok" for key in vital)


def _obstacle(specs: list[PodSpec], vital: list[str], node: SchedulableNode) -> str:
    if not node.ready or node.metadata.deletion_timestamp:
        return "not Ready"
    for spec in specs:
        if reason := taint_obstacle(spec, node):
            return reason
        if label_obstacle(spec, node):
            return "node affinity or selector"
    if any(node.labels.get(key) == "degraded" for key in vital):
        return "degraded hardware"
    return ""
