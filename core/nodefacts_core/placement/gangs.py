"""Gangs: which pods belong together, and what is recorded of each gang's progress."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum

import msgspec

from nodefacts_core.kube.kinds import KINDS
from nodefacts_core.kube.objects import Meta, Owner, Pod
from nodefacts_core.kube.selectors import integer
from nodefacts_core.node.ownership import OURS

JOB_NAME, JOB_NAMESPACE = "network-topology-job-name", "network-topology-job-namespace"
GANG_NAME = "pod-group.scheduling.sigs.k8s.io/name"
MIN_AVAILABLE = "pod-group.scheduling.sigs.k8s.io/min-available"
GATE = f"{OURS}network-topology"
# On a pod: the node that we have chosen for it.
PLANNED_NODE = f"{OURS}planned-node"
# On a Job: we have suspended it, and will resume it.
ROLLING_BACK = f"{OURS}rolling-back"


class Phase(StrEnum):
    PLANNED = "Planned"
    PLACED = "Placed"
    ROLLING_BACK = "RollingBack"
    ROLLED_BACK = "RolledBack"


class Assignment(msgspec.Struct, frozen=True):
    uid: str
    node: str = ""


class Record(msgspec.Struct, frozen=True, rename="camel"):
    """Kept in the JobNetworkTopology's status, so that another process can carry on."""

    phase: Phase = Phase.ROLLED_BACK
    # In Unix seconds.
    since: int = 0
    # Those being started or rolled back.
    pods: tuple[Assignment, ...] = ()
    domain: str = ""
    # The gang has once been bound in full. From then on it is never rolled back.
    was_whole: bool = False
    rollbacks: int = 0
    # Nodes on which its pods could not be bound.
    avoid: tuple[str, ...] = ()


@dataclass
class Gang:
    # The namespace and name of its JobNetworkTopology.
    job: tuple[str, str]
    key: str
    owner: Owner | None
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
    def created(self) -> float:
        stamps = (pod.metadata.creation_timestamp for pod in self.pods)
        first = min(filter(None, stamps), default=None)
        return datetime.fromisoformat(first).timestamp() if first else 0


def is_gated(pod: Pod) -> bool:
    return any(gate.name == GATE for gate in pod.spec.scheduling_gates)


def claimed_node(pod: Pod) -> str:
    """Where a pod takes up room. What we hold for gated pods is in the records instead."""
    if pod.finished or is_gated(pod):
        return ""
    planned = pod.metadata.annotations.get(PLANNED_NODE, "")
    return pod.spec.node_name or planned or pod.status.nominated_node_name


def job_of(meta: Meta, namespace: str) -> tuple[str, str]:
    return meta.labels.get(JOB_NAMESPACE) or namespace, meta.labels.get(JOB_NAME, "")


def gangs_of(pods: Iterable[Pod]) -> list[Gang]:
    """In the order in which they are served: by priority, then by age."""
    gangs: dict[tuple[tuple[str, str], str], Gang] = {}
    for pod in sorted(pods, key=_rank):
        meta, owner = pod.metadata, pod.metadata.controller
        job = job_of(meta, meta.namespace)
        # With the owner's UID, a Job that was replaced does not count its forerunner's pods.
        _, job_name = job
        parts = (meta.namespace, meta.labels.get(GANG_NAME, job_name), owner.uid if owner else "")
        key = "/".join(filter(None, parts))
        gang = gangs.setdefault((job, key), Gang(job, key, owner))
        if not (pod.finished or meta.deletion_timestamp):
            gang.pods.append(pod)
        if pod.status.phase == "Succeeded" and owner is not None:
            gang.succeeded += 1
    return sorted(
        gangs.values(),
        key=lambda g: (-max((pod.spec.priority for pod in g.pods), default=0), g.created, g.key),
    )


def _rank(pod: Pod) -> tuple[int, str]:
    meta = pod.metadata
    marks = meta.labels | meta.annotations
    ranks = (marks[kind.rank_key] for kind in KINDS.values() if kind.rank_key in marks)
    return integer(next(ranks, "")) or 0, meta.name
