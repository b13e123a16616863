"""Whether a job that has not been submitted would be placed now."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NotRequired, TypedDict

from nodefacts_core.base.errors import BadInput
from nodefacts_core.base.text import count
from nodefacts_core.kube.constraints import not_modelled
from nodefacts_core.kube.objects import Meta, Pod, SchedulableNode
from nodefacts_core.kube.resources import requests_of
from nodefacts_core.kube.workloads import Workload, convert
from nodefacts_core.placement.gangs import JOB_NAME, claimed_node
from nodefacts_core.placement.layers import JobTopology, Layers
from nodefacts_core.placement.messages import (
    fixes,
    layer_name,
    no_fit_message,
    path_text,
    quorum_warning,
)
from nodefacts_core.placement.search import Placement, place
from nodefacts_core.placement.slots import sites_for


class DomainView(TypedDict):
    layer: str
    name: str
    path: str


class Where(TypedDict):
    domain: DomainView
    nodes: Sequence[str]


class Fix(Where):
    change: str


class FreeSlots(TypedDict):
    path: str
    freeSlots: int


class FitView(TypedDict):
    workload: str
    pods: int
    warnings: list[str]
    fits: bool
    # If it fits.
    domain: NotRequired[DomainView]
    nodes: NotRequired[Sequence[str]]
    # If it does not.
    incomplete: NotRequired[bool]
    message: NotRequired[str]
    domains: NotRequired[list[FreeSlots]]
    unavailable: NotRequired[dict[str, int]]
    fixes: NotRequired[list[Fix]]


def gang_workload(workloads: Sequence[Workload]) -> Workload:
    """The one workload that asks to be placed. Bare pods of one job count as one."""
    asking = [one for one in workloads if JOB_NAME in one.pod.metadata.labels]
    if not asking:
        raise BadInput(
            f"no pod template has the label {JOB_NAME}, so the placer would not place it; add "
            "the label, or use `nodefacts why -f`"
        )
    jobs = {one.pod.metadata.labels[JOB_NAME] for one in asking}
    controllers = {None if one.kind == "Pod" else one.title for one in asking}
    if len(jobs) > 1 or len(controllers) > 1:
        raise BadInput(
            f"the files hold {len(asking)} workloads that ask to be placed; give one at a time"
        )
    first, *_ = asking
    return first


def given_object(
    objects: Sequence[tuple[dict[str, Any], str]], kind: str, namespace: str, name: str
) -> dict[str, Any] | None:
    """One of the objects from the files. One that names no namespace is in any."""
    for found, source in objects:
        meta = convert(found.get("metadata") or {}, Meta, source)
        if (found["kind"], meta.name) == (kind, name) and meta.namespace in ("", namespace):
            return found | {"metadata": found["metadata"] | {"namespace": namespace}}
    return None


def usage_of(pods: Iterable[Pod]) -> dict[str, Counter[str]]:
    used: dict[str, Counter[str]] = {}
    for pod in pods:
        if node := claimed_node(pod):
            used.setdefault(node, Counter()).update(requests_of(pod.spec))
    return used


def fit(
    workload: Workload,
    job: JobTopology,
    layers: Layers,
    nodes: Sequence[SchedulableNode],
    pods: Iterable[Pod],
) -> FitView:
    used, specs = usage_of(pods), [workload.pod.spec]
    sites = sites_for(specs, nodes, lambda name: used.get(name, {}), layers)
    result = place(sites, job.workers, job.must_depths(layers))
    view: FitView = {
        "workload": workload.title,
        "pods": job.workers,
        "warnings": list(_warnings(workload, job)),
        "fits": False,
    }
    if workload.replicas is not None and workload.replicas < job.workers:
        message = (
            f"it makes {count(workload.replicas, 'pod')} at a time and workerNum is {job.workers}, "
            "so the gang would never be complete; make the two equal"
        )
        view.update(
            {"domains": [], "unavailable": {}, "fixes": [], "incomplete": True, "message": message}
        )
    elif isinstance(result, Placement):
        where = _where(result, layers)
        view.update({"fits": True, "domain": where["domain"], "nodes": where["nodes"]})
    else:
        idle = sites_for(specs, nodes, lambda _: {}, layers)
        view["message"] = no_fit_message(result, sites, job.workers, job)
        view["domains"] = [
            {"path": path_text(path), "freeSlots": slots} for path, slots in result.domains
        ]
        view["unavailable"] = dict(
            Counter(site.cause for site in sites if not site.slots).most_common()
        )
        view["fixes"] = [
            {"change": change, **_where(found, layers)}
            for change, found in fixes(result, sites, idle, job, layers)
        ]
    return view


def _where(placement: Placement, layers: Layers) -> Where:
    path = placement.domain
    domain: DomainView = {
        "layer": layer_name(path, layers),
        "name": path[-1] if path else "",
        "path": path_text(path),
    }
    return {"domain": domain, "nodes": placement.nodes}


def _warnings(workload: Workload, job: JobTopology) -> Iterator[str]:
    if workload.replicas is not None and workload.replicas > job.workers:
        yield (
            f"{workload.title} makes {workload.replicas} pods and workerNum is {job.workers}; the "
            "rest are not counted here, and wait for room beside the first"
        )
    yield from quorum_warning(workload.pod, job)
    if unweighed := not_modelled(workload.pod.spec):
        yield f"the placer does not weigh {', '.join(unweighed)}; the scheduler may refuse the plan"
