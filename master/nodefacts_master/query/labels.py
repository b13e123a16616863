"""What one node would get under the cluster's policy, or under a proposed one."""

import asyncio
from typing import Any

from nodefacts_core.planning.lint import add_mistakes
from nodefacts_core.reports.labels import labels_view
from nodefacts_core.reports.stable import keep_shared, sibling_of
from nodefacts_core.topology.position import NOWHERE
from nodefacts_master.master import Master
from nodefacts_master.query.diff import proposed_policy
from nodefacts_proto.v1 import query_pb2 as pb


async def labels(master: Master, request: pb.LabelsRequest) -> dict[str, Any] | None:
    """None if the node has not reported."""
    name, planner = request.node, master.planner
    policy, warnings = await asyncio.to_thread(
        proposed_policy, master.policy_store.policy, request.policy
    )
    position = master.positions.under(policy)[0].get(name, NOWHERE)
    if (draft := await planner.finished_draft(name, policy, position)) is None:
        return None
    if request.stable:
        # A twin would hang on another switch.
        if (
            twin := await planner.finished_draft(name, policy, NOWHERE, sibling_of(draft.report))
        ) is None:
            return None
        keep_shared(draft.wanted, twin.wanted)
    add_mistakes(draft.wanted, policy, master.policy_store.published_features())
    return labels_view(draft.wanted, request.explain) | {"warnings": warnings}
