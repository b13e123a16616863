"""Gangs: which pods belong together, and what is recorded of each gang's progress."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from itertools import chain, count
from typing import Annotated, NamedTuple

import msgspec

from nodefacts_core.base.text import by_number, integer
from nodefacts_core.kube.kinds import KINDS
from nodefacts_core.kube.objects import Meta, Owner, Pod
from nodefacts_core.node.ownership import OURS
from nodefacts_core.placement.slots import wants_accelerator

JOB_NAME, JOB_NAMESPACE = "network-topology-job-name", "network-topology-job-namespace"
GANG_NAME = "pod-group.scheduling.sigs.k8s.io/name"
MIN_AVAILABLE = "pod-group.scheduling.sigs.k8s.io/min-available"
SCHEDULING_GATE = f"{OURS}network-topology"
# On a pod: the node that we have chosen for it.
PLANNED_NODE = f"{OURS}planned-node"
# On a Job: we have suspended it, and will resume it.
ROLLING_BACK = f"{OURS}rolling-back"
_JOBSET, _KUBEFLOW, _LWS = (
    "jobset.sigs.k8s.io/",
    "training.kubeflow.org/",
    "leaderworkerset.sigs.k8s.io/",
)
_FAMILY_LABELS = (
    *(f"{_JOBSET}jobset-name", f"{_JOBSET}restart-attempt"),
    *(f"{_LWS}group-key", f"{_KUBEFLOW}job-name"),
)
_INDEX_KEYS = (
    *(f"{_KUBEFLOW}replica-index", f"{_LWS}worker-index"),
    *(kind.rank_key for kind in KINDS.values() if kind.rank_key),
)
# In the key of a gang that was submitted while another of its name ran. No label can hold it.
_LATER = "/#"


class Phase(StrEnum):
    PLANNED = "Planned"
    PLACED = "Placed"
    ROLLING_BACK = "RollingBack"
    ROLLED_BACK = "RolledBack"


# Bounded, so that no stored number is too large to reckon with.
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**40)]


class Assignment(msgspec.Struct, frozen=True):
    uid: str
    node: str = ""


class Record(msgspec.Struct, frozen=True, rename="camel"):
    """It is kept in the JobNetworkTopology's status, so that another process can carry on."""

    phase: Phase = Phase.ROLLED_BACK
    # In Unix seconds.
    since: _Count = 0
    # Those being started or rolled back.
    pods: tuple[Assignment, ...] = ()
    domain: str = ""
    # The gang has been bound in full. From then on no bound pod of it is deleted.
    was_whole: bool = False
    rollbacks: _Count = 0
    # Nodes on which its pods could not be bound.
    avoid: tuple[str, ...] = ()
    # Those of its pods. They tell this submission from a later one of the same name.
    owners: tuple[Owner, ...] = ()

    @property
    def is_under_way(self) -> bool:
        return self.phase in (Phase.PLANNED, Phase.ROLLING_BACK)


@dataclass
class Gang:
    # The namespace and name of its JobNetworkTopology.
    job: tuple[str, str]
    key: str
    # Live pods, in the order of their ranks.
    pods: list[Pod] = field(default_factory=list)
    succeeded: int = 0

    @property
    def gated(self) -> list[Pod]:
        return [pod for pod in self.pods if is_gated(pod)]

    @property
    def members(self) -> list[Pod]:
        return [pod for pod in self.pods if not is_gated(pod)]

    @property
    def present(self) -> int:
        """Counts the pods that have been released, and have not failed."""
        return len(self.members) + self.succeeded

    @property
    def created(self) -> float:
        stamps = (pod.metadata.creation_timestamp for pod in self.pods)
        first = min(filter(None, stamps), default=None)
        return datetime.fromisoformat(first).timestamp() if first else 0

    @property
    def last_grown(self) -> float:
        stamps = (pod.metadata.creation_timestamp for pod in self.pods)
        last = max(filter(None, stamps), default=None)
        return datetime.fromisoformat(last).timestamp() if last else 0


def is_gated(pod: Pod) -> bool:
    return any(gate.name == SCHEDULING_GATE for gate in pod.spec.scheduling_gates)


def claimed_node(pod: Pod) -> str:
    """Names the node where a pod takes room. What we hold for gated pods is in the records."""
    if pod.finished or is_gated(pod):
        return ""
    planned = pod.metadata.annotations.get(PLANNED_NODE, "")
    return pod.spec.node_name or planned or pod.status.nominated_node_name


def job_of(meta: Meta, namespace: str) -> tuple[str, str]:
    return meta.labels.get(JOB_NAMESPACE) or namespace, meta.labels.get(JOB_NAME, "")


JobKey = tuple[str, str]


class _Origin(NamedTuple):
    """What the pods of one owner in one gang have in common."""

    job: JobKey
    # The namespace and the gang's name.
    name: str
    owner: Owner | None
    family: str

    @property
    def own_key(self) -> str:
        return f"{self.name}/{self.owner.uid}" if self.owner else self.name

    @property
    def joint_key(self) -> str:
        return f"{self.name}/{self.family}" if self.family else self.name


def gangs_of(
    pods: Iterable[Pod],
    size_of: Callable[[JobKey], int] = lambda _: 0,
    records: Mapping[tuple[JobKey, str], Record] | None = None,
    successes_of: Callable[[Owner], int] = lambda _: 0,
) -> list[Gang]:
    """Groups pods into gangs, in the order in which they are served: by priority, then by age.

    `size_of` gives a JobNetworkTopology's workerNum, and `successes_of` an owner's own count of
    its pods that have succeeded, which includes those that are collected.
    """
    records = records or {}
    parts: dict[_Origin, Gang] = {}
    for pod in pods:
        meta, owner = pod.metadata, pod.metadata.controller
        _, job_name = job = job_of(meta, meta.namespace)
        name = "/".join(filter(None, (meta.namespace, meta.labels.get(GANG_NAME, job_name))))
        origin = _Origin(job, name, owner, _family(meta))
        if (part := parts.get(origin)) is None:
            part = parts[origin] = Gang(job, origin.own_key)
        if not (pod.finished or meta.deletion_timestamp):
            part.pods.append(pod)
        if pod.status.phase == "Succeeded" and owner is not None:
            part.succeeded += 1

    for origin, part in parts.items():
        if origin.owner:
            part.succeeded = max(part.succeeded, successes_of(origin.owner))

    keys = _gang_keys(parts, size_of, records)
    gangs: dict[tuple[JobKey, str], Gang] = {}
    for origin, part in parts.items():
        key = keys[origin]
        gang = gangs.setdefault((origin.job, key), Gang(origin.job, key))
        gang.pods += part.pods
        gang.succeeded += part.succeeded
    for origin in parts:
        _join_the_workers(gangs, origin, parts, size_of(origin.job))
    for gang in gangs.values():
        gang.pods.sort(key=rank_of)
    return sorted(
        gangs.values(),
        key=lambda g: (-max((pod.spec.priority for pod in g.pods), default=0), g.created, g.key),
    )


def _gang_keys(
    parts: Mapping[_Origin, Gang],
    size_of: Callable[[JobKey], int],
    records: Mapping[tuple[JobKey, str], Record],
) -> dict[_Origin, str]:
    """Names the gang that each owner's pods belong to."""
    replaced, settled = _replaced(parts), _settled_keys(records)
    keys: dict[_Origin, str] = {}
    newcomers: dict[tuple[JobKey, str], list[_Origin]] = {}
    taken: set[tuple[JobKey, str]] = set()
    for origin, part in parts.items():
        record = records.get((origin.job, origin.own_key))
        is_alone = origin in replaced or _stands_alone(origin, part, size_of(origin.job), record)
        keys[origin] = origin.own_key if is_alone else origin.joint_key
        if origin.owner and part.pods and not origin.family and origin not in replaced:
            if key := settled.get((origin.job, origin.name, origin.owner.uid)):
                keys[origin] = key
                taken.add((origin.job, key))
            elif not is_alone:
                newcomers.setdefault((origin.job, origin.name), []).append(origin)
    for (job, name), origins in newcomers.items():
        # New owners with pods enough for a gang are no part of one that is settled already.
        if sum(len(parts[origin].pods) for origin in origins) >= size_of(job):
            names = chain([name], (f"{name}{_LATER}{number}" for number in count(2)))
            keys |= dict.fromkeys(origins, next(key for key in names if (job, key) not in taken))
    return keys


def _settled_keys(
    records: Mapping[tuple[JobKey, str], Record],
) -> dict[tuple[JobKey, str, str], str]:
    """The gangs whose owners stay together, however many pods each has left.

    Their keys are by JobNetworkTopology, by namespace and gang name, and by each owner's UID.
    """
    keys = {}
    for (job, key), record in records.items():
        name = "/".join(key.split("/")[:2])
        for owner in record.owners if record.was_whole or _LATER in key else ():
            keys[job, name, owner.uid] = key
    return keys


def has_new_owner(gang: Gang, record: Record) -> bool:
    """Whether a gated pod may be the first of another submission under the gang's name."""
    known = {owner.uid for owner in record.owners}
    owners = (pod.metadata.controller for pod in gang.gated if not _family(pod.metadata))
    return bool(known) and any(owner and owner.uid not in known for owner in owners)


def _join_the_workers(
    gangs: dict[tuple[JobKey, str], Gang], origin: _Origin, parts: Iterable[_Origin], size: int
) -> None:
    """Where workerNum counts the GPU workers alone, their launcher is still of their gang."""
    rest = gangs.get((origin.job, origin.joint_key))
    if not rest or not 0 < len(rest.pods) < size or any(map(wants_accelerator, rest.pods)):
        return
    namesakes = (one for one in parts if (one.job, one.name) == (origin.job, origin.name))
    others = filter(None, (gangs.get((one.job, one.own_key)) for one in namesakes))
    if workers := [gang for gang in others if any(map(wants_accelerator, gang.pods))]:
        max(workers, key=lambda gang: gang.created).pods += rest.pods
        del gangs[origin.job, origin.joint_key]


def _stands_alone(origin: _Origin, part: Gang, size: int, record: Record | None) -> bool:
    """Whether an owner's pods are a gang by themselves, and no part of one with other owners'."""
    # What is left of an earlier run does not make a later one complete.
    if origin.family:
        is_over = not part.pods and part.succeeded >= size
        return is_over or (record is not None and record.is_under_way)
    return record is not None or not part.pods or len(part.pods) + part.succeeded >= size


def _replaced(parts: Mapping[_Origin, Gang]) -> set[_Origin]:
    """Finds the owners that a later one of the same kind and name has replaced."""
    newest: dict[tuple[str, str, str], str] = {}
    for origin in sorted(parts, key=lambda one: parts[one].created):
        if owner := origin.owner:
            newest[origin.name, owner.kind, owner.name] = owner.uid
    return {
        origin
        for origin in parts
        if (owner := origin.owner) and newest[origin.name, owner.kind, owner.name] != owner.uid
    }


def _family(meta: Meta) -> str:
    """Names the object above the pod's owner, where the pod shows one."""
    owner, template = meta.controller, meta.labels.get("pod-template-hash")
    if owner and owner.kind == "ReplicaSet" and template:
        return owner.name.removesuffix(f"-{template}")
    return "-".join(meta.labels[key] for key in _FAMILY_LABELS if key in meta.labels)


def rank_of(pod: Pod) -> tuple[object, ...]:
    """A leader comes before its workers, and numbers count as numbers."""
    meta = pod.metadata
    marks = meta.labels | meta.annotations
    index = next((marks[key] for key in _INDEX_KEYS if key in marks), "")
    return (
        marks.get(f"{_KUBEFLOW}replica-type", "").lower() == "worker",
        integer(marks.get(f"{_JOBSET}job-global-index", "")) or 0,
        by_number(meta.controller.name if meta.controller else ""),
        integer(index) or 0,
        by_number(meta.name),
    )
