"""A cluster's workloads, each once, with what its pods show."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from msgspec.structs import replace

from nodefacts_core.kube.admission import with_resource_tolerations
from nodefacts_core.kube.kinds import KINDS, is_batch_job, kind_named
from nodefacts_core.kube.objects import BatchJob, JobStatus, Meta, Part, Pod, PodSpec
from nodefacts_core.kube.workloads import Workload, as_daemon, convert
from nodefacts_core.placement.slots import shape_of

# Jobs come after CronJobs, since a Job counts as a part of the CronJob that has made it.
CONTROLLER_KINDS = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "CronJob", "Job")
# A Deployment gives this label to its ReplicaSets and their pods, and ends those sets' names in it.
TEMPLATE_HASH = "pod-template-hash"
# A CronJob ends its Jobs' names in the minutes since 1970.
_MINUTES = re.compile(r"-[0-9]{8}$")


class _Templated(Part, frozen=True):
    template: Pod = Pod()


class _JobTemplate(Part, frozen=True):
    spec: _Templated = _Templated()


class _ControllerSpec(_Templated, frozen=True):
    job_template: _JobTemplate | None = None
    replicas: int | None = None
    suspend: bool = False


class Controller(Part, frozen=True):
    """An object of any of `CONTROLLER_KINDS`."""

    metadata: Meta = Meta()
    spec: _ControllerSpec = _ControllerSpec()
    status: JobStatus = JobStatus()


class Outlook(Enum):
    MAKES_PODS = auto()
    # It is scaled to zero, or is a suspended CronJob.
    RESTS = auto()
    # It is a finished Job, a bare pod that has its node, or is being deleted.
    NEEDS_NO_NODE = auto()


class Name(NamedTuple):
    namespace: str
    kind: str
    name: str


@dataclass(slots=True)
class LiveWorkload:
    workload: Workload
    api_version: str
    outlook: Outlook
    # Its pods that have no node.
    pending: list[Pod] = field(default_factory=list)
    # How many have one.
    placed: int = 0
    # The nodes of those that were placed by the selectors which it has now.
    homes: set[str] = field(default_factory=set)
    # Its newest pod that its template could have made. Admission may have added to that.
    newest: Pod | None = None

    @property
    def spec(self) -> PodSpec:
        """What its next pod will ask for."""
        spec = self.workload.pod.spec
        if self.newest is None:
            return spec
        # A pod that runs may be of an older template, which selected more.
        selecting = spec if self.newest.spec.node_name else self.newest.spec
        return replace(
            spec, tolerations=self.newest.spec.tolerations, node_selector=selecting.node_selector
        )

    @property
    def likely_spec(self) -> PodSpec:
        """Until a pod shows what admission adds, the usual tolerations count as added."""
        return self.spec if self.newest else with_resource_tolerations(self.spec)

    @property
    def name(self) -> Name:
        meta = self.workload.metadata
        return Name(meta.namespace, self.workload.kind, meta.name)

    def add(self, pod: Pod) -> None:
        is_current = _is_made_from(pod.spec, self.workload.pod.spec)
        if is_current:
            self.newest = max(pod, self.newest or pod, key=_birth)
        if not pod.spec.node_name:
            self.pending.append(pod)
            # A suspended CronJob can still have a Job.
            if self.outlook is Outlook.RESTS:
                self.outlook = Outlook.MAKES_PODS
            return
        self.placed += 1
        if is_current:
            self.homes.add(pod.spec.node_name)


def _birth(pod: Pod) -> tuple[str, bool]:
    """Of two pods of one second, the one that has no node yet counts as the later."""
    return pod.metadata.creation_timestamp or "", not pod.spec.node_name


def _is_made_from(pod: PodSpec, template: PodSpec) -> bool:
    """Admission may add to a template, but a pod that lacks any of it is of an older one."""
    return (
        template.node_selector.items() <= pod.node_selector.items()
        and template.terms == pod.terms
        and set(template.tolerations) <= set(pod.tolerations)
    )


class Roster:
    """Takes the controllers in the order of `CONTROLLER_KINDS`, and then the pods."""

    def __init__(self) -> None:
        self.workloads: list[LiveWorkload] = []
        self._controllers: dict[Name, LiveWorkload] = {}
        # An owner that is not listed, such as a RayCluster, is known by each shape of its pods.
        self._known_by_pods: dict[tuple[Name, bytes], LiveWorkload] = {}

    def add_controller(self, kind: str, found: Controller) -> None:
        meta, spec = found.metadata, found.spec
        name = Name(meta.namespace, kind, meta.name)
        owner = meta.controller
        if parent := owner and self._controllers.get(Name(meta.namespace, owner.kind, owner.name)):
            self._controllers[name] = parent
            return
        pod = spec.job_template.spec.template if spec.job_template else spec.template
        if kind == "DaemonSet":
            pod = replace(pod, spec=as_daemon(pod.spec))
        live = LiveWorkload(
            Workload(kind, meta, pod), KINDS[kind].api_version, _outlook(kind, found)
        )
        self._controllers[name] = live
        self.workloads.append(live)

    def add_pod(self, pod: Pod) -> None:
        if pod.finished or pod.metadata.deletion_timestamp:
            return
        listed = filter(None, map(self._controllers.get, owners_of(pod)))
        (next(listed, None) or self._stand_in(pod)).add(pod)

    def _stand_in(self, pod: Pod) -> LiveWorkload:
        owner, template = (
            pod.metadata.controller,
            replace(pod, spec=replace(pod.spec, node_name="")),
        )
        # A static pod is owned by its Node.
        if owner is None or owner.kind == "Node":
            outlook = Outlook.NEEDS_NO_NODE if pod.spec.node_name else Outlook.MAKES_PODS
            self.workloads.append(
                LiveWorkload(Workload("Pod", pod.metadata, template), "v1", outlook)
            )
            return self.workloads[-1]
        key = (Name(pod.metadata.namespace, owner.kind, owner.name), shape_of(pod.spec))
        if key not in self._known_by_pods:
            meta = Meta(name=owner.name, namespace=pod.metadata.namespace, uid=owner.uid)
            workload = Workload(owner.kind, meta, template)
            self._known_by_pods[key] = LiveWorkload(workload, owner.api_version, Outlook.MAKES_PODS)
            self.workloads.append(self._known_by_pods[key])
        return self._known_by_pods[key]


def by_itself(workload: Workload) -> LiveWorkload:
    """A manifest has no pods, and a pod that exists is its own."""
    live = LiveWorkload(workload, kind_named(workload.kind).api_version, Outlook.MAKES_PODS)
    if workload.is_live_pod and not workload.pod.finished:
        live.add(workload.pod)
    return live


def owners_of(pod: Pod) -> Iterator[Name]:
    """Names a pod's controller, and then the Deployment or CronJob that has made that."""
    meta = pod.metadata
    if (owner := meta.controller) is None:
        return
    yield Name(meta.namespace, owner.kind, owner.name)
    if owner.kind == "ReplicaSet" and TEMPLATE_HASH in meta.labels:
        stem = owner.name.removesuffix(f"-{meta.labels[TEMPLATE_HASH]}")
        yield Name(meta.namespace, "Deployment", stem)
    elif is_batch_job(owner) and _MINUTES.search(owner.name):
        yield Name(meta.namespace, "CronJob", _MINUTES.sub("", owner.name))


def _outlook(kind: str, found: Controller) -> Outlook:
    if found.metadata.deletion_timestamp or BatchJob(status=found.status).finished:
        return Outlook.NEEDS_NO_NODE
    # A suspended Job is mostly one that waits in a queue.
    if found.spec.replicas == 0 or (kind == "CronJob" and found.spec.suspend):
        return Outlook.RESTS
    return Outlook.MAKES_PODS


def workloads_among(objects: Iterable[dict[str, Any]], where: str) -> list[LiveWorkload]:
    """Reads the workloads and pods that were saved from a cluster."""
    roster, saved = Roster(), list(objects)
    for kind in CONTROLLER_KINDS:
        for one in (one for one in saved if one["kind"] == kind):
            roster.add_controller(kind, convert(one, Controller, f"{where}: a {kind}"))
    for pod in pods_among(saved, where):
        roster.add_pod(pod)
    return roster.workloads


def pods_among(objects: Iterable[dict[str, Any]], where: str) -> list[Pod]:
    return [convert(one, Pod, f"{where}: a Pod") for one in objects if one["kind"] == "Pod"]
