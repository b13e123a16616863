"""The master's one-off jobs: applying a plan to every Node, and checking that NFD has stopped."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from nodefacts_core.node import Node
from nodefacts_core.outputs import Key
from nodefacts_core.plan import Plan
from nodefacts_master.kube.base import ApiError, Cluster
from nodefacts_master.kube.nodes import list_nodes, patch_node, read_node
from nodefacts_master.kube.watch import pages

NFD_LEASE = "nfd-master.nfd.kubernetes.io"
_PARALLELISM = 10
_ATTEMPTS = 8

Step = Callable[[Node], tuple[Plan, Collection[Key]]]


@dataclass(frozen=True, slots=True)
class Result:
    node: str
    keys: Collection[Key]
    error: str = ""


async def apply_everywhere(cluster: Cluster, step: Step, dry_run: bool) -> list[Result]:
    """One node's failure does not stop the rest, and running again finishes the job."""
    slots = asyncio.Semaphore(_PARALLELISM)

    async def apply(node: Node) -> Result:
        async with slots:
            return await _apply(cluster, node, step)

    nodes = [node async for node in list_nodes(cluster) if step(node)[0]]
    if dry_run:
        return [Result(node.name, step(node)[1]) for node in nodes]
    return list(await asyncio.gather(*map(apply, nodes)))


async def _apply(cluster: Cluster, node: Node, step: Step) -> Result:
    keys, failure = step(node)[1], ""
    for attempt in range(_ATTEMPTS):
        try:
            if attempt:
                node = await read_node(cluster, node.name)
            for patch in step(node)[0].patches():
                await patch_node(cluster, node.name, patch)
            return Result(node.name, keys)
        except ApiError as error:
            if error.status == 404:
                return Result(node.name, ())
            failure = str(error)
            if error.status in (400, 401, 403):
                break
            await asyncio.sleep(max(0.05 * 2**attempt, error.retry_after))
    return Result(node.name, (), failure)


async def lease_holders(cluster: Cluster, name: str) -> list[tuple[str, str]]:
    """The namespace and holder of every Lease of that name that has not run out."""
    held = []
    async for page, _ in pages(
        cluster, f"/apis/coordination.k8s.io/v1/leases?fieldSelector=metadata.name%3D{name}"
    ):
        for lease in map(msgspec.json.decode, page):
            spec = lease.get("spec", {})
            renewed = spec.get("renewTime") or spec.get("acquireTime")
            duration = timedelta(seconds=spec.get("leaseDurationSeconds", 15))
            current = not renewed or datetime.fromisoformat(renewed) + duration > datetime.now(UTC)
            if spec.get("holderIdentity") and current:
                held.append((lease["metadata"]["namespace"], spec["holderIdentity"]))
    return held


async def signs_of_nfd(cluster: Cluster) -> list[str]:
    signs = [
        f"the Lease {namespace}/{NFD_LEASE} is held by {holder}"
        for namespace, holder in await lease_holders(cluster, NFD_LEASE)
    ]
    unfinished = "status.phase%21%3DSucceeded%2Cstatus.phase%21%3DFailed"
    async for page, _ in pages(cluster, f"/api/v1/pods?fieldSelector={unfinished}", 500):
        for pod in filter(_is_nfd_master, map(msgspec.json.decode, page)):
            signs.append(
                "the nfd-master pod "
                f"{pod['metadata']['namespace']}/{pod['metadata']['name']} is running"
            )
    return signs


def _is_nfd_master(pod: Any) -> bool:
    labels = pod["metadata"].get("labels", {})
    by_chart = (labels.get("app.kubernetes.io/name"), labels.get("role")) == (
        "node-feature-discovery",
        "master",
    )
    programs = (
        word.rpartition("/")[2]
        for container in pod["spec"]["containers"]
        for word in (container["name"], *container.get("command", ())[:1])
    )
    return by_chart or labels.get("app") == "nfd-master" or "nfd-master" in programs
