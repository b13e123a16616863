"""Taking nodes' present hardware as their baseline."""

import asyncio
import time
from collections.abc import Sequence

from nodefacts_core.base.errors import BadInput, did_you_mean, quoted
from nodefacts_core.health.baseline import ACCEPTED, read_baseline
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.ownership import BASELINE
from nodefacts_core.planning.takeover import accept
from nodefacts_core.reports.health import Acceptance, AcceptView
from nodefacts_master.maintenance import apply_to_nodes
from nodefacts_runtime.kube.cluster import ApiError, Cluster
from nodefacts_runtime.kube.nodes import list_nodes, read_node

# How long the master is given to record the new baselines, so that they can be shown.
_PATIENCE = 3.0


async def accept_nodes(cluster: Cluster, names: Sequence[str], dry_run: bool) -> AcceptView:
    """A name that is wrong stops all of them, before anything is written."""
    nodes = [await _read(cluster, name) for name in dict.fromkeys(names)]
    results = [] if dry_run else await apply_to_nodes(cluster, nodes, accept)
    failed = {result.node: result.error for result in results if result.error}
    deadline = time.monotonic() + _PATIENCE
    accepted: list[Acceptance] = []
    for node in nodes:
        if node.name not in failed:
            before = str(read_baseline(node.annotations.get(BASELINE)))
            after = None if dry_run else await _recorded(cluster, node.name, deadline)
            accepted.append({"name": node.name, "before": before, "after": after})
    return {"dryRun": dry_run, "nodes": accepted, "failed": failed}


async def _read(cluster: Cluster, name: str) -> LabelledNode:
    try:
        return await read_node(cluster, name)
    except ApiError as error:
        if not error.is_not_found:
            raise
    known = [node.name async for node in list_nodes(cluster)]
    hint = did_you_mean(name, known) or "; see `kubectl get nodes`"
    raise BadInput(f"nothing was changed, since there is no node {quoted(name)}{hint}")


async def _recorded(cluster: Cluster, name: str, deadline: float) -> str | None:
    while (record := (await read_node(cluster, name)).annotations.get(BASELINE)) == ACCEPTED:
        if time.monotonic() > deadline:
            return None
        await asyncio.sleep(0.05)
    return str(read_baseline(record))
