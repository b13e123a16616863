"""The job of `accept`: leaving a person's word on Nodes, and seeing what the master makes of it."""

import asyncio
import time
from collections.abc import Collection, Sequence
from functools import partial

from nodefacts_core.base.errors import BadInput
from nodefacts_core.health.acceptance import awaits_acceptance, open_faults
from nodefacts_core.health.baseline import read_baseline
from nodefacts_core.health.checks import CHECKS
from nodefacts_core.health.faults import Fault
from nodefacts_core.health.record import Stored, read_record
from nodefacts_core.maintenance.approval import accept, accept_faults
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.ownership import stored_health
from nodefacts_core.reports.health import Acceptance, AcceptView, accepted_by, fault_lines
from nodefacts_master.maintenance import NodeStep, apply_to
from nodefacts_runtime.kube.cluster import Cluster
from nodefacts_runtime.kube.nodes import read_named_node, read_node

# The master is given this long to take the word in, so that the result can be shown.
_PATIENCE = 3.0


async def accept_nodes(
    cluster: Cluster, names: Sequence[str], checks: Collection[str], dry_run: bool
) -> AcceptView:
    """Without checks it is the hardware that is accepted. A mistake stops all before any write."""
    nodes = [await read_named_node(cluster, name) for name in dict.fromkeys(names)]
    for check in checks:
        _require_open(check, nodes)
    step: NodeStep = partial(accept_faults, checks, cluster.clock.now()) if checks else accept
    results = [await apply_to(cluster, node, step, ()) for node in nodes if not dry_run]
    failed = {result.node: result.error for result in results if result.error}
    deadline = time.monotonic() + _PATIENCE
    accepted = []
    for node in nodes:
        if node.name not in failed:
            after = None if dry_run else await _taken_in(cluster, node.name, deadline)
            accepted.append(_acceptance(node, checks, after))
    return {"dryRun": dry_run, "nodes": accepted, "failed": failed}


def _require_open(check: str, nodes: Sequence[LabelledNode]) -> None:
    found = {one.check for node in nodes for one in open_faults(stored_health(node.annotations))}
    if check not in found:
        where = f"node {nodes[0].name} has no" if len(nodes) == 1 else "none of these nodes has an"
        others = f"those that are open are {', '.join(sorted(found))}" if found else "none is open"
        raise BadInput(f"{where} open fault of the check {check}; {others}. Nothing was changed")


async def _taken_in(cluster: Cluster, name: str, deadline: float) -> Stored | None:
    while awaits_acceptance(stored := stored_health((await read_node(cluster, name)).annotations)):
        if time.monotonic() > deadline:
            return None
        await asyncio.sleep(0.05)
    return stored


def _acceptance(node: LabelledNode, checks: Collection[str], after: Stored | None) -> Acceptance:
    def is_meant(fault: Fault) -> bool:
        return fault.check in checks if checks else CHECKS[fault.check].is_of_baseline

    before = stored_health(node.annotations)
    had, has = read_baseline(before.baseline), read_baseline(after.baseline) if after else None
    record = read_record(after.health) if after else None
    faults, unread = open_faults(before), record.unread if record else ()
    still_open = {one.identity for one in open_faults(after)} if after else set()
    # The other faults of a card go with it when it is accepted as gone.
    closed = (one for one in faults if (after or is_meant(one)) and one.identity not in still_open)
    return {
        "name": node.name,
        "before": str(had),
        "after": str(has) if has else None,
        "accepted": accepted_by(had, has, unread) if has and not checks else [],
        "closed": fault_lines(closed),
        "reopened": fault_lines(
            one for one in faults if is_meant(one) and one.identity in still_open
        ),
        "remaining": fault_lines(
            one for one in (open_faults(after) if after else faults) if not is_meant(one)
        ),
        "done": after is not None,
    }
