"""The rows of `inventory models`: each GPU model or slice, and what a pod writes to get one."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from nodefacts_core.base.tallies import lists_by_key
from nodefacts_core.fleet.inventory import Row
from nodefacts_core.health.label_names import HEALTH
from nodefacts_core.health.verdicts import Status
from nodefacts_core.kube.constraints import lasting_taints
from nodefacts_core.kube.dra import GPU_DRIVER, DraObjects
from nodefacts_core.kube.objects import Pod, SchedulableNode, Taint
from nodefacts_core.kube.resources import UNIT
from nodefacts_core.kube.syntax import FEATURE, NVIDIA
from nodefacts_core.labelers.amd.labeler import PARTITION
from nodefacts_core.placement.devices import OF_ANY_CLASS
from nodefacts_core.placement.models import AMD_MODEL, ANY_MODEL, NVIDIA_MODEL
from nodefacts_core.placement.slots import Usage, capacity_of, used_in
from nodefacts_core.placement.usage import offers_beside, usage_of
from nodefacts_core.reports.free_gpus import free_by_node
from nodefacts_core.reports.network import CARDS

# The device plugins name shared GPUs, MIG slices and AMD's partitions so.
_PART_OF_A_CARD = re.compile(r"nvidia\.com/(?:gpu\.shared|mig-.+)|amd\.com/[a-z]px_nps[0-9]+")
# NVIDIA's DRA driver names its class of whole GPUs after itself.
_BY_CLAIM = OF_ANY_CLASS + GPU_DRIVER


class _Model(NamedTuple):
    name: str
    resource: str
    selector: str


def model_rows(
    nodes: Sequence[SchedulableNode], pods: Sequence[Pod] | None, dra: DraObjects
) -> list[Row]:
    """Without the pods, what is free is not known."""
    offers = offers_beside(pods or (), nodes, dra, (*CARDS, _BY_CLAIM))
    used = None if pods is None else used_in(usage_of(pods), offers.taken)
    by_model = lists_by_key(
        (_model_of(resource, node.labels), node)
        for node in offers.nodes
        for resource in _resources_of(node)
    )
    return [_row(model, by_model[model], used) for model in sorted(by_model)]


def _resources_of(node: SchedulableNode) -> list[str]:
    listed = node.status.allocatable
    of_gpus = (name for name in listed if name in CARDS or _PART_OF_A_CARD.fullmatch(name))
    if offered := [name for name in of_gpus if capacity_of(node, name)]:
        return offered
    if _BY_CLAIM in listed:
        return [_BY_CLAIM]
    # A node whose device plugin does not run still shows its model, with a total of 0.
    return list(_described(node.labels))


def _described(labels: Mapping[str, str]) -> Iterator[str]:
    if AMD_MODEL in labels:
        yield "amd.com/gpu"
    products = (key for key in labels if key.startswith(NVIDIA) and key.endswith(".product"))
    for resource in (key.removesuffix(".product") for key in products):
        if labels.get(f"{resource}.replicas") != "0":
            yield resource


def _model_of(resource: str, labels: Mapping[str, str]) -> _Model:
    keys = [ANY_MODEL]
    if resource == _BY_CLAIM:
        keys.insert(0, NVIDIA_MODEL)
    elif resource.startswith(NVIDIA):
        keys.insert(0, f"{resource.removesuffix('.shared')}.product")
    elif resource.startswith("amd.com/"):
        keys.insert(0, AMD_MODEL)
    if (key := next((key for key in keys if key in labels), None)) is None:
        return _Model("", resource, "")
    name, selector = labels[key], f"{key}={labels[key]}"
    # A partition of an AMD card has the name of the whole.
    if key == AMD_MODEL and (partition := labels.get(PARTITION)):
        name, selector = f"{name} ({partition})", f"{selector},{PARTITION}={partition}"
    return _Model(name, resource, selector)


def _row(model: _Model, nodes: Sequence[SchedulableNode], used: Usage | None) -> Row:
    def total(of: Sequence[SchedulableNode]) -> str:
        return str(sum(capacity_of(node, model.resource) for node in of) // UNIT)

    taints = _taints_to_tolerate(nodes)
    is_checked = any(HEALTH in node.labels for node in nodes)
    healthy = [node for node in nodes if node.labels.get(HEALTH) == Status.OK]
    free = ""
    if used:
        keys = [taint.key for taint in taints]
        free = str(free_by_node(model.resource, nodes, used, keys).total() // UNIT)
    return {
        "model": model.name,
        "nodes": str(len(nodes)),
        "total": total(nodes),
        "healthy": total(healthy) if is_checked else "",
        "free": free,
        "resource": model.resource.replace(OF_ANY_CLASS, "a claim of class "),
        "selector": model.selector,
        "tolerate": ",".join(map(str, taints)),
    }


def _taints_to_tolerate(nodes: Sequence[SchedulableNode]) -> list[Taint]:
    """A taint that only some nodes have keeps them for others, unless it is for all GPUs."""
    tally = Counter(taint for node in nodes for taint in lasting_taints(node))
    return sorted(
        (
            taint
            for taint, number in tally.items()
            # A rule's taint may well mark a fault.
            if taint.key in CARDS or (number == len(nodes) and not taint.key.startswith(FEATURE))
        ),
        key=str,
    )
