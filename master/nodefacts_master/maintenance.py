"""The master's one-off jobs: applying a plan to every Node, and checking who else would write."""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

from nodefacts_core.base.errors import Failure, quoted
from nodefacts_core.base.text import count, printable, some
from nodefacts_core.health.acceptance import open_faults
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import OutputKey
from nodefacts_core.node.ownership import stored_health
from nodefacts_core.node.protection import Protection
from nodefacts_core.planning.claims import checked_ownership
from nodefacts_core.planning.plan import Plan
from nodefacts_master.policy.daemon_sets import list_readers
from nodefacts_runtime.kube.cluster import ApiError, Cluster, tolerating
from nodefacts_runtime.kube.leases import DRY_RUN, LEASE, held_leases
from nodefacts_runtime.kube.listing import UNFINISHED_PODS, each
from nodefacts_runtime.kube.nodes import list_nodes, patch_node, read_node
from nodefacts_runtime.kube.patches import patches
from nodefacts_runtime.waiting import in_parallel

log = logging.getLogger(__name__)

NFD_LEASE = "nfd-master.nfd.kubernetes.io"
_PARALLELISM = 10
_ATTEMPTS = 8
_LISTED_FAULTS = 5

NodeStep = Callable[[LabelledNode], tuple[Plan, Collection[OutputKey]]]


@dataclass(frozen=True, slots=True)
class Result:
    node: str
    keys: Collection[OutputKey]
    error: str = ""


async def apply_everywhere(cluster: Cluster, step: NodeStep, dry_run: bool) -> list[Result]:
    return await _apply_to_all(cluster, [node async for node in list_nodes(cluster)], step, dry_run)


async def give_up_everywhere(cluster: Cluster, step: NodeStep, dry_run: bool) -> list[Result]:
    """Applies a step that drops our records, after it has warned of what goes with them."""
    nodes = [node async for node in list_nodes(cluster)]
    _warn_of_foreign_keys(nodes)
    _warn_of_open_faults(nodes)
    return await _apply_to_all(cluster, nodes, step, dry_run)


async def _apply_to_all(
    cluster: Cluster, listed: Iterable[LabelledNode], step: NodeStep, dry_run: bool
) -> list[Result]:
    """One node's failure does not stop the rest, and running again finishes the job."""
    nodes, keys = [], {}
    for node in listed:
        plan, keys[node.name] = step(node)
        if plan:
            nodes.append(node)
    if dry_run:
        return [Result(node.name, keys[node.name]) for node in nodes]
    return await in_parallel(
        nodes, lambda node: apply_to(cluster, node, step, keys[node.name]), _PARALLELISM
    )


async def apply_to(
    cluster: Cluster, node: LabelledNode, step: NodeStep, keys: Collection[OutputKey]
) -> Result:
    failure = ""
    for attempt in range(_ATTEMPTS):
        try:
            if attempt:
                node = await read_node(cluster, node.name)
            plan, _ = step(node)
            for patch in patches(plan):
                await patch_node(cluster, node.name, patch)
            return Result(node.name, keys)
        except ApiError as error:
            if error.is_not_found:
                return Result(node.name, ())
            failure = str(error)
            if error.status in (400, 401, 403):
                break
            await asyncio.sleep(max(0.05 * 2**attempt, error.retry_after))
    return Result(node.name, (), failure)


def _warn_of_foreign_keys(listed: Iterable[LabelledNode]) -> None:
    """A command that gives up ownership leaves these keys with no owner."""
    nodes_by_key: dict[OutputKey, list[str]] = {}
    for node in listed:
        _, foreign = checked_ownership(node)
        for key in foreign:
            if node.value(key) is not None:
                nodes_by_key.setdefault(key, []).append(node.name)
    for key, nodes in sorted(nodes_by_key.items()):
        log.warning(
            "the %s %s stays on %s: it is listed as owned by nodefacts, but nothing shows that "
            "nodefacts wrote it",
            key.kind.noun,
            quoted(key.name),
            some(nodes),
        )


def _warn_of_open_faults(nodes: Iterable[LabelledNode]) -> None:
    """A command that drops a Node's record forgets the faults that only the record still shows."""
    for node in nodes:
        if faults := open_faults(stored_health(node.annotations)):
            listed = "; ".join(f"{fault} [{fault.check}]" for fault in faults[:_LISTED_FAULTS])
            more = "; ..." if len(faults) > _LISTED_FAULTS else ""
            log.warning(
                "node %s has %s, whose record is dropped: %s%s. Cordon the node to keep jobs off",
                node.name,
                count(len(faults), "open fault"),
                printable(listed),
                more,
            )


async def read_protection(cluster: Cluster) -> Protection:
    """The default list always counts. What the master's configuration adds is on each Node."""
    with tolerating(403):
        return Protection(daemon_sets=await list_readers(cluster))
    return Protection(daemon_sets=None)


async def refuse_beside_nfd(cluster: Cluster, dry_run: bool) -> None:
    if signs := await _signs_of_nfd(cluster):
        advice = (
            "set its replicaCount to 0 in its chart's values, wait for its pods to end, and run "
            "this again"
        )
        _refuse(f"NFD's master would take the labels back: {signs[0]}; {advice}", dry_run)


async def refuse_beside_master(cluster: Cluster, dry_run: bool) -> None:
    for lease in await held_leases(cluster, LEASE):
        if lease.annotations.get(DRY_RUN) != "true":
            cause = (
                f"the master {lease.holder} in namespace {lease.namespace} "
                "would write everything again"
            )
            _refuse(f"{cause}; stop it or put it in a dry run first", dry_run)


def _refuse(message: str, dry_run: bool) -> None:
    if not dry_run:
        raise Failure(f"nothing was changed, since {message}")
    log.warning("a real run would be refused, since %s", message)


async def _signs_of_nfd(cluster: Cluster) -> list[str]:
    signs = [
        f"the Lease {lease.namespace}/{NFD_LEASE} is held by {lease.holder}"
        for lease in await held_leases(cluster, NFD_LEASE)
    ]
    async for pod in each(cluster, UNFINISHED_PODS, dict):
        if _is_nfd_master(pod):
            meta = pod["metadata"]
            signs.append(f"the nfd-master pod {meta['namespace']}/{meta['name']} is running")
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
