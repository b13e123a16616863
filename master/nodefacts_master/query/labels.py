"""What one node would get under the cluster's policy, or under a proposed one."""

import asyncio

from nodefacts_core.reports.labels import LabelsView
from nodefacts_core.reports.stable import keep_shared, sibling_of
from nodefacts_core.reports.trial import Trial, run_groups, trial_view
from nodefacts_core.rules.engine import NOT_RENDERED
from nodefacts_core.topology.position import NOWHERE
from nodefacts_master.master import Master
from nodefacts_master.query.diff import given_rules, proposed_policy, proposed_rules
from nodefacts_proto.v1 import query_pb2 as pb


async def labels(master: Master, request: pb.LabelsRequest) -> LabelsView | None:
    """None if the node has not reported."""
    name, planner = request.node, master.planner
    policy, warnings = await asyncio.to_thread(
        proposed_policy, master.policy_store.policy, request.policy
    )
    positions, _ = master.positions.under(policy)
    position = positions.get(name, NOWHERE)
    if (draft := await planner.finished_draft(name, policy, position)) is None:
        return None
    if request.stable:
        # Another machine of this make would hang on another switch, so it gets no position.
        sibling = await planner.finished_draft(name, policy, NOWHERE, sibling_of(draft.report))
        if sibling is None:
            return None
        keep_shared(draft.wanted, sibling.wanted)
    files = await asyncio.to_thread(proposed_rules, request.policy)
    groups = await planner.once_rendered(
        lambda: run_groups(files, planner.rule_facts(draft), planner.engine),
        lambda found: any(one is NOT_RENDERED for rules in found.values() for _, one in rules),
    )
    given = given_rules(files, policy, request.policy)
    published = master.policy_store.published_features()
    view = trial_view(Trial(given, draft.wanted, groups), policy, published, request.explain)
    view["warnings"] = warnings
    return view
