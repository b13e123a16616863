"""A fresh list of a cluster's workloads. `why`, `check`, `diff` and the master all read it here."""

from nodefacts_core.kube.kinds import KINDS
from nodefacts_core.kube.objects import Pod
from nodefacts_core.kube.workloads import Workload
from nodefacts_core.waiting.roster import (
    CONTROLLER_KINDS,
    TEMPLATE_HASH,
    Controller,
    LiveWorkload,
    Roster,
)
from nodefacts_runtime.kube.cluster import Cluster
from nodefacts_runtime.kube.listing import UNFINISHED, Lister


async def visible_workloads(lister: Lister) -> list[LiveWorkload]:
    roster = Roster()
    for kind in map(KINDS.__getitem__, CONTROLLER_KINDS):
        # A Deployment keeps ten old ReplicaSets, and their pods tell whose they are without them.
        query = {"labelSelector": f"!{TEMPLATE_HASH}"} if kind.name == "ReplicaSet" else {}
        async for found in lister.each(kind.api_path, kind.plural, Controller, **query):
            roster.add_controller(kind.name, found)
    async for pod in lister.each("/api/v1", "pods", Pod, fieldSelector=UNFINISHED):
        roster.add_pod(pod)
    return roster.workloads


async def all_workloads(cluster: Cluster) -> list[Workload]:
    """Fails for a caller who may not see them all."""
    lister = Lister(cluster)
    found = await visible_workloads(lister)
    if refusal := lister.first_refusal:
        raise refusal
    return [live.workload for live in found]
