"""What `why` reads of a cluster, and how it makes do with fewer rights."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from msgspec import structs

from nodefacts_core.base.errors import BadInput, did_you_mean
from nodefacts_core.kube.admission import with_priority, with_runtime
from nodefacts_core.kube.dra import DRA_KINDS, DraObjects
from nodefacts_core.kube.kinds import KINDS, WorkloadKind
from nodefacts_core.kube.objects import Pod, PodSpec, PriorityClass, RuntimeClass, SchedulableNode
from nodefacts_core.kube.syntax import is_subdomain
from nodefacts_core.kube.workloads import Workload, convert
from nodefacts_core.placement.devices import class_for
from nodefacts_core.reports.told import StrandedEvent, by_workload, still_told
from nodefacts_core.reports.unsuited import UnsuitedView, unsuited, unsuited_without_nodes
from nodefacts_core.reports.why import WhyView, nodes_to_weigh, why, without_nodes
from nodefacts_core.waiting.roster import (
    Controller,
    LiveWorkload,
    Name,
    Roster,
    by_itself,
)
from nodefacts_core.waiting.stranding import STRANDED
from nodefacts_core.waiting.supply import resources_wanted, supply_of
from nodefacts_runtime.kube.client import Api
from nodefacts_runtime.kube.cluster import ApiError, get, tolerating
from nodefacts_runtime.kube.listing import (
    DEVICE_KINDS,
    UNFINISHED,
    UNFINISHED_PODS,
    Lister,
    all_nodes,
    each,
)
from nodefacts_runtime.kube.workloads import visible_workloads
from nodefacts_runtime.waiting import in_parallel

log = logging.getLogger(__name__)

# Up to so many nodes, a list of each one's pods is quicker than a list of all.
_FEW_NODES = 16
_PRIORITY_CLASSES = "/apis/scheduling.k8s.io/v1/priorityclasses"
_RUNTIME_CLASSES = "/apis/node.k8s.io/v1/runtimeclasses"


def kind_and_name(reference: str) -> tuple[WorkloadKind, str]:
    word, _, name = reference.rpartition("/")
    kinds = {
        spelling: kind
        for kind in KINDS.values()
        for spelling in (kind.name.lower(), kind.plural, kind.short)
    }
    if (kind := kinds.get(word.lower().partition(".")[0] or "pod")) is None:
        hint = did_you_mean(word, kinds) or f"; use one of {', '.join(KINDS).lower()}, or -f"
        raise BadInput(f"the kind {word!r} is not known{hint}")
    return kind, name


async def read_named(api: Api, kind: WorkloadKind, name: str, namespace: str) -> LiveWorkload:
    path = f"{kind.api_path}/namespaces/{namespace}/{kind.plural}/{name}"
    if not (found := is_subdomain(name) and is_subdomain(namespace) and await get(api, path)):
        raise BadInput(
            f"there is no {kind.name} {name!r} in namespace {namespace}; name another with -n"
        )
    if kind.name == "Pod":
        pod = convert(found, Pod, "the cluster")
        return by_itself(Workload(kind.name, pod.metadata, pod))
    roster = Roster()
    roster.add_controller(kind.name, convert(found, Controller, "the cluster"))
    (live,) = roster.workloads
    labels = found["spec"].get("selector", {}).get("matchLabels", {})
    selector = ",".join(f"{key}={value}" for key, value in labels.items())
    query = urlencode({"fieldSelector": UNFINISHED, "labelSelector": selector})
    with tolerating(403):
        async for pod in each(api, f"/api/v1/namespaces/{namespace}/pods?{query}", Pod):
            roster.add_pod(pod)
    return live


async def why_of_one(api: Api, live: LiveWorkload) -> WhyView:
    namespace = live.workload.metadata.namespace
    if (nodes := await _nodes_if_allowed(api)) is None:
        return without_nodes(live, still_told(live, await _told(Lister(api, namespace))))
    (view,) = await why_on(api, nodes, [live], namespace)
    return view


async def why_on(
    api: Api,
    nodes: Sequence[SchedulableNode],
    workloads: Sequence[LiveWorkload],
    namespace: str,
    manifests: Sequence[dict[str, Any]] = (),
) -> list[WhyView]:
    with tolerating(403):
        workloads = await _with_runtimes(api, workloads)
    lister, wanted = Lister(api, namespace), resources_wanted(workloads)
    dra = await _devices_for(workloads, lister, manifests)
    supply = supply_of(nodes, dra, wanted)
    names = nodes_to_weigh(workloads, supply)
    # Without the claims of all namespaces, every device would seem to be free.
    if names and DRA_KINDS["ResourceClaim"] not in lister.refusals:
        with tolerating(403):
            supply = supply_of(nodes, dra, wanted, await _pods_on(api, names))
            workloads = await _with_priorities(api, workloads)
    return [why(live, supply) for live in workloads]


async def why_of_all(api: Api, namespace: str) -> UnsuitedView:
    lister = Lister(api, namespace)
    async with asyncio.TaskGroup() as tasks:
        listing = tasks.create_task(_nodes_if_allowed(api))
        workloads = await visible_workloads(lister)
        if refusal := lister.unseen.get("pods"):
            raise refusal
    if refusal := lister.first_refusal:
        log.warning("%s, since %s", _left_out(lister), refusal)
    if (nodes := listing.result()) is None:
        return unsuited_without_nodes(workloads, await _told(lister))
    dra = await _devices_for(workloads, Lister(api, namespace))
    return unsuited(workloads, supply_of(nodes, dra, resources_wanted(workloads)))


def _left_out(lister: Lister) -> str:
    gaps = []
    if "pods" in lister.refusals:
        gaps.append(f"only namespace {lister.namespace} is shown")
    elif partly_seen := [kind for kind in lister.refusals if kind not in lister.unseen]:
        gaps.append(f"{', '.join(partly_seen)} are shown only for namespace {lister.namespace}")
    if lister.unseen:
        gaps.append(f"{', '.join(lister.unseen)} are left out")
    return ", and ".join(gaps)


async def _nodes_if_allowed(api: Api) -> list[SchedulableNode] | None:
    try:
        return await all_nodes(api)
    except ApiError as error:
        if error.status != 403:
            raise
        log.warning("the nodes are not checked, since %s", error)
        return None


async def _told(lister: Lister) -> dict[Name, StrandedEvent]:
    events = lister.each("/api/v1", "events", StrandedEvent, fieldSelector=f"reason={STRANDED}")
    return by_workload([event async for event in events])


async def _devices_for(
    workloads: Sequence[LiveWorkload], lister: Lister, manifests: Sequence[dict[str, Any]] = ()
) -> DraObjects:
    """Reads no more of DRA than these pods can use."""
    kinds: Sequence[str] = list(DRA_KINDS)
    if not any(live.workload.pod.spec.resource_claims for live in workloads):
        wanted = resources_wanted(workloads)
        classes = await lister.dra(["DeviceClass"] if wanted else [], manifests)
        if not any(class_for(resource, classes.classes) for resource in wanted):
            return classes
        kinds = ["DeviceClass", *DEVICE_KINDS]
    dra = await lister.dra(kinds, manifests)
    if refusal := next(iter(lister.unseen.values()), None):
        log.warning("the devices of DRA are not checked in full, since %s", refusal)
    return dra


async def _pods_on(api: Api, names: Sequence[str]) -> list[Pod]:
    """Pods without a node come too, since one may be nominated or planned for a node."""

    async def listed(path: str) -> list[Pod]:
        return [pod async for pod in each(api, path, Pod)]

    if len(names) > _FEW_NODES:
        return await listed(UNFINISHED_PODS)
    selectors = (f"{UNFINISHED},spec.nodeName={name}" for name in ("", *names))
    paths = (f"/api/v1/pods?{urlencode({'fieldSelector': one})}" for one in selectors)
    return [pod for pods in await in_parallel(paths, listed) for pod in pods]


async def _with_priorities(api: Api, workloads: Sequence[LiveWorkload]) -> list[LiveWorkload]:
    """A template has only the name of its class. Admission gives each pod the number."""
    classes = [one async for one in each(api, _PRIORITY_CLASSES, PriorityClass)]
    return _admitted(workloads, lambda spec: with_priority(spec, classes))


async def _with_runtimes(api: Api, workloads: Sequence[LiveWorkload]) -> Sequence[LiveWorkload]:
    if not any(live.workload.pod.spec.runtime_class_name for live in workloads):
        return workloads
    classes = [one async for one in each(api, _RUNTIME_CLASSES, RuntimeClass)]
    return _admitted(workloads, lambda spec: with_runtime(spec, classes))


def _admitted(
    workloads: Sequence[LiveWorkload], admit: Callable[[PodSpec], PodSpec]
) -> list[LiveWorkload]:
    """A pod that exists has been through admission already."""

    def admitted(workload: Workload) -> Workload:
        if workload.is_live_pod:
            return workload
        return replace(workload, pod=structs.replace(workload.pod, spec=admit(workload.pod.spec)))

    return [replace(live, workload=admitted(live.workload)) for live in workloads]
