"""Whether a job that has not been submitted would be placed now."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NotRequired, TypedDict

from nodefacts_core.base.errors import BadInput
from nodefacts_core.base.text import count, some
from nodefacts_core.kube.dra import DraObjects
from nodefacts_core.kube.objects import Meta, Pod, SchedulableNode
from nodefacts_core.kube.workloads import Workload, convert
from nodefacts_core.placement.constraints import Volumes, placed_by_another, refusal
from nodefacts_core.placement.devices import Offers, resources_of
from nodefacts_core.placement.gangs import GANG_NAME, JOB_NAME, MIN_AVAILABLE
from nodefacts_core.placement.layers import JobTopology, Layers, domain_keys, with_domain_layer
from nodefacts_core.placement.messages import (
    layer_name,
    looser_strategies,
    models_warning,
    no_fit_message,
    path_text,
    quorum_warning,
    unweighed_warning,
    volume_advice,
)
from nodefacts_core.placement.plans import NoRoom, Room, first_batch, plan_pods
from nodefacts_core.placement.search import Placement
from nodefacts_core.placement.slots import Site, sites_for, used_in, wants_accelerator
from nodefacts_core.placement.templates import Rollout, pods_of
from nodefacts_core.placement.usage import offers_beside, usage_of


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


def gang_workloads(workloads: Sequence[Workload]) -> list[Workload]:
    """The templates that ask to be placed. They must be of one gang."""
    asking = [one for one in workloads if JOB_NAME in one.pod.metadata.labels]
    if not asking:
        raise BadInput(
            f"no pod template has the label {JOB_NAME}, so the placer would not place it; add "
            "the label, or use `nodefacts why -f`"
        )
    all_labels = (one.pod.metadata.labels for one in asking)
    if len({(has[JOB_NAME], has.get(GANG_NAME, has[JOB_NAME])) for has in all_labels}) > 1:
        raise BadInput(
            f"the files hold {len(asking)} workloads that ask to be placed; give one at a time"
        )
    return asking


def given_object(
    objects: Sequence[tuple[dict[str, Any], str]], kind: str, namespace: str, name: str
) -> dict[str, Any] | None:
    """Finds an object among those of the files. One that names no namespace is in any."""
    for found, source in objects:
        meta = convert(found.get("metadata") or {}, Meta, source)
        if (found["kind"], meta.name) == (kind, name) and meta.namespace in ("", namespace):
            return found | {"metadata": found["metadata"] | {"namespace": namespace}}
    return None


def fit(
    workloads: Sequence[Workload],
    job: JobTopology,
    layers: Layers,
    nodes: Sequence[SchedulableNode],
    pods: Iterable[Pod],
    rollouts: Sequence[Rollout],
    volumes: Volumes,
    namespace: str,
    dra: DraObjects,
) -> FitView:
    """Plans the gang that the templates of `workloads` make together."""
    running = list(pods)
    # As in the placer, an owner with enough pods of its own shares no gang with another.
    workers = [one for one in workloads if wants_accelerator(one.pod)] or workloads
    titles = {one.title for one in workers if one.kind != "Pod"}
    if len(titles) > 1 and any((one.replicas or 0) >= job.workers for one in workers):
        raise BadInput(
            f"{some(sorted(titles))} are not one gang, since one of them makes all the "
            f"{job.workers} pods of workerNum; make workerNum count the pods of all of them, or "
            "give one workload at a time"
        )
    made = pods_of(workloads, namespace or job.namespace, job.workers)
    batch = first_batch(made, job.workers)
    controllers = dict.fromkeys(one.title for one in workloads if one.kind != "Pod")
    view: FitView = {
        "workload": " + ".join(controllers) or workloads[0].title,
        "pods": job.workers,
        "warnings": [
            *_warnings(workloads, batch, job),
            *(p.warning for p in rollouts if p.warning),
            *_already_placed(running, job, namespace or job.namespace),
        ],
        "fits": False,
    }
    if message := _why_never(batch, job, rollouts, volumes):
        return _never(view, message)
    layers = with_domain_layer(layers, domain_keys(nodes))

    def room_beside(present: Sequence[Pod], offers: Offers) -> Room:
        used = used_in(usage_of(present), offers.taken)

        def sites(like: Sequence[Pod]) -> list[Site]:
            return sites_for((pod.spec for pod in like), offers.nodes, used, layers)

        return Room(layers, sites, [p for p in present if JOB_NAME in p.metadata.labels], volumes)

    offers = offers_beside(running, nodes, dra, resources_of(batch))
    room = room_beside(running, offers)
    result = plan_pods(batch, job.must_depths(layers), room)
    if isinstance(result, Placement):
        where = _where(result, layers)
        view.update({"fits": True, "domain": where["domain"], "nodes": where["nodes"]})
        by_name = {node.name: node for node in nodes}
        view["warnings"] += models_warning(zip(batch, map(by_name.get, result.nodes), strict=True))
        return view
    if offers.uncounted:
        return _never(view, offers.uncounted)
    view["message"] = no_fit_message(result, job) + volume_advice(batch, volumes)
    view["warnings"] += _in_no_domain(result.sites, job, layers)
    view["domains"] = [
        {"path": path_text(path), "freeSlots": slots} for path, slots in result.no_fit.domains
    ]
    causes = Counter(site.cause for site in result.sites if not site.slots)
    view["unavailable"] = dict(causes.most_common())
    idle = room_beside([], offers_beside([], nodes, replace(dra, claims=()), resources_of(batch)))
    view["fixes"] = [
        {"change": change, **_where(found, layers)}
        for change, found in _fixes(result, batch, job, room, idle)
    ]
    return view


def _in_no_domain(sites: Sequence[Site], job: JobTopology, layers: Layers) -> Iterator[str]:
    """Nodes with room are listed as `(no label)`, and would otherwise seem to be a domain."""
    must = job.must_depths(layers)
    for depth, layer in enumerate(layers, 1):
        outside = sorted(site.name for site in sites if site.slots and not site.path[depth - 1])
        if outside and depth in must:
            yield (
                f"the room on {some(outside)} does not count, since a node without the label "
                f"{layer.keys[-1]} is in no domain of {layer.name}"
            )


def _already_placed(pods: Sequence[Pod], job: JobTopology, namespace: str) -> Iterator[str]:
    in_namespace = (pod for pod in pods if pod.metadata.namespace == namespace)
    of_the_job = (pod for pod in in_namespace if pod.metadata.labels.get(JOB_NAME) == job.name)
    if nodes := sorted({pod.spec.node_name for pod in of_the_job} - {""}):
        yield f"pods of {job.name} already run on {some(nodes)}; this answer is for a further gang"


def _never(view: FitView, why: str) -> FitView:
    view.update({"domains": [], "unavailable": {}, "fixes": [], "incomplete": True, "message": why})
    return view


def _why_never(
    batch: Sequence[Pod], job: JobTopology, rollouts: Sequence[Rollout], volumes: Volumes
) -> str:
    if len(batch) < job.workers:
        return (
            f"the workload makes {count(len(batch), 'pod')} at a time and workerNum is "
            f"{job.workers}, so the gang would never be complete; make the two equal"
        )
    if any(pod.spec.node_name for pod in batch):
        return "pods with a nodeName are neither gated nor placed; remove nodeName"
    obstacles = [one.obstacle for one in rollouts if job.workers > 1]
    reasons = (*map(placed_by_another, batch), refusal(batch, volumes), *obstacles)
    return next(filter(None, reasons), "")


def _fixes(
    result: NoRoom, batch: Sequence[Pod], job: JobTopology, room: Room, idle: Room
) -> Iterator[tuple[str, Placement]]:
    """Changes that were each planned and found to work. `idle` is the cluster with no pods."""
    must, layers = job.must_depths(room.layers), room.layers
    options = []
    if (most := result.no_fit.most) and result.count == len(batch):
        has_quorum = any(MIN_AVAILABLE in pod.metadata.labels for pod in batch)
        sizes = (
            "workerNum, parallelism and min-available"
            if has_quorum
            else "workerNum and parallelism"
        )
        change = f"set {sizes} to {most}"
        options.append((change, plan_pods(batch[:most], must, room)))
    for change, looser in looser_strategies(job, layers):
        if isinstance(found := plan_pods(batch, looser, room), Placement):
            options.append((change, found))
            break
    options.append(("wait for running pods to end", plan_pods(batch, must, idle)))
    return ((change, found) for change, found in options if isinstance(found, Placement))


def _where(placement: Placement, layers: Layers) -> Where:
    path = placement.domain
    domain: DomainView = {
        "layer": layer_name(path, layers),
        "name": path[-1] if path else "",
        "path": path_text(path),
    }
    return {"domain": domain, "nodes": placement.nodes}


def _warnings(
    workloads: Sequence[Workload], batch: Sequence[Pod], job: JobTopology
) -> Iterator[str]:
    first, *_ = workloads
    if (made := sum(one.replicas or 0 for one in workloads)) > job.workers:
        yield (
            f"{first.title} makes {made} pods and workerNum is {job.workers}; the extra pods are "
            "not counted here, and will wait for room beside the gang"
        )
    yield from quorum_warning(first.pod, job)
    if others := {pod.spec.scheduler_name for pod in batch} - {"default-scheduler"}:
        yield (
            f"the placer leaves the pods of scheduler {some(sorted(others))} alone, unless "
            "placer.schedulerNames lists it"
        )
    yield from unweighed_warning(batch)
