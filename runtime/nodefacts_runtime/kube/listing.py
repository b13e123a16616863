"""Fresh lists of Nodes, pods and workloads, for the commands that need no master."""

from collections.abc import AsyncIterator
from typing import TypeVar

import msgspec

from nodefacts_core.kube.objects import Pod, SchedulableNode
from nodefacts_core.kube.workloads import Workload, workload_of
from nodefacts_runtime.kube.cluster import NODES, Cluster
from nodefacts_runtime.kube.watch import pages

T = TypeVar("T")

UNFINISHED_PODS = (
    "/api/v1/pods?fieldSelector=status.phase%21%3DSucceeded%2Cstatus.phase%21%3DFailed"
)
# The kinds that make pods: where they are served, and kubectl's short name.
WORKLOAD_KINDS = {
    "Pod": ("/api/v1", "po"),
    "DaemonSet": ("/apis/apps/v1", "ds"),
    "Deployment": ("/apis/apps/v1", "deploy"),
    "StatefulSet": ("/apis/apps/v1", "sts"),
    "ReplicaSet": ("/apis/apps/v1", "rs"),
    "Job": ("/apis/batch/v1", "job"),
    "CronJob": ("/apis/batch/v1", "cj"),
}


async def each(cluster: Cluster, path: str, kind: type[T]) -> AsyncIterator[T]:
    decoder = msgspec.json.Decoder(kind)
    async for page, _ in pages(cluster, path, 500):
        for item in page:
            yield decoder.decode(item)


async def all_nodes(cluster: Cluster) -> list[SchedulableNode]:
    return [node async for node in each(cluster, NODES, SchedulableNode)]


async def all_workloads(cluster: Cluster) -> list[Workload]:
    """Each once: a pod or a Job that one of the other kinds controls is left out."""
    found = [Workload("Pod", p.metadata, p) async for p in each(cluster, UNFINISHED_PODS, Pod)]
    for kind, (group, _) in list(WORKLOAD_KINDS.items())[1:]:
        async for one in each(cluster, f"{group}/{kind.lower()}s", dict):
            found += filter(None, [workload_of(one | {"kind": kind}, "the cluster")])
    listed = {workload.metadata.uid for workload in found}
    return [w for w in found if not (owner := w.metadata.controller) or owner.uid not in listed]
