"""Taking nodes' present hardware as their baseline."""

import asyncio
import time
from collections.abc import Sequence

from nodefacts_core.health.baseline import ACCEPTED, Baseline, read_baseline
from nodefacts_core.maintenance.approval import accept
from nodefacts_core.node.ownership import BASELINE
from nodefacts_core.reports.health import Acceptance, AcceptView, accepted_by
from nodefacts_master.maintenance import apply_to_nodes
from nodefacts_runtime.kube.cluster import Cluster
from nodefacts_runtime.kube.nodes import read_named_node, read_node

# How long the master is given to record the new baselines, so that they can be shown.
_PATIENCE = 3.0


async def accept_nodes(cluster: Cluster, names: Sequence[str], dry_run: bool) -> AcceptView:
    """A name that is wrong stops all of them, before anything is written."""
    nodes = [await read_named_node(cluster, name) for name in dict.fromkeys(names)]
    results = [] if dry_run else await apply_to_nodes(cluster, nodes, accept)
    failed = {result.node: result.error for result in results if result.error}
    deadline = time.monotonic() + _PATIENCE
    accepted: list[Acceptance] = []
    for node in nodes:
        if node.name not in failed:
            before = read_baseline(node.annotations.get(BASELINE))
            after = None if dry_run else await _recorded(cluster, node.name, deadline)
            accepted.append(
                {
                    "name": node.name,
                    "before": str(before),
                    "after": str(after) if after else None,
                    "accepted": accepted_by(before, after) if after else [],
                }
            )
    return {"dryRun": dry_run, "nodes": accepted, "failed": failed}


async def _recorded(cluster: Cluster, name: str, deadline: float) -> Baseline | None:
    while (record := (await read_node(cluster, name)).annotations.get(BASELINE)) == ACCEPTED:
        if time.monotonic() > deadline:
            return None
        await asyncio.sleep(0.05)
    return read_baseline(record)
