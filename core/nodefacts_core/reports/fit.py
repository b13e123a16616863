"""Whether a job that has not been submitted would be placed now."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from nodefacts_core.base.text import count
from nodefacts_core.kube.constraints import not_modelled
from nodefacts_core.kube.objects import Pod, SchedulableNode
from nodefacts_core.kube.resources import requests_of
from nodefacts_core.kube.workloads import Workload
from nodefacts_core.placement.gangs import claimed_node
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
) -> dict[str, Any]:
    used, specs = usage_of(pods), [workload.pod.spec]
    sites = sites_for(specs, nodes, lambda name: used.get(name, {}), layers)
    result = place(sites, job.workers, job.must_depths(layers))
    answer = {
        "workload": workload.title,
        "pods": job.workers,
        "warnings": list(_warnings(workload, job)),
    }
    if workload.replicas is not None and workload.replicas < job.workers:
        message = (
            f"it makes {count(workload.replicas, 'pod')} at a time and workerNum is {job.workers}, "
            "so the gang would never be complete; make the two equal"
        )
        nothing: dict[str, Any] = {"domains": [], "unavailable": {}, "fixes": []}
        return answer | nothing | {"fits": False, "incomplete": True, "message": message}
    if isinstance(result, Placement):
        return answer | {"fits": True, **_where(result, layers)}
    idle = sites_for(specs, nodes, lambda _: {}, layers)
    return answer | {
        "fits": False,
        "message": no_fit_message(result, sites, job.workers, job),
        "domains": [
            {"path": path_text(path), "freeSlots": slots} for path, slots in result.domains
        ],
        "unavailable": dict(Counter(site.cause for site in sites if not site.slots).most_common()),
        "fixes": [
            {"change": change, **_where(found, layers)}
            for change, found in fixes(result, sites, idle, job, layers)
        ],
    }


def _where(placement: Placement, layers: Layers) -> dict[str, Any]:
    path = placement.domain
    domain = {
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
