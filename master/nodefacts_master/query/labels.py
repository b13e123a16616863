"""What one node would get under the cluster's policy, or under a proposed one."""

import asyncio

from nodefacts_core.reports.labels import LabelsView
from nodefacts_core.reports.stable import shared_with, sibling_of
from nodefacts_core.reports.trial import Trial, run_groups, trial_view
from nodefacts_core.rules.engine import NOT_RENDERED
from nodefacts_core.topology.position import NOWHERE
from nodefacts_master.master import Master
from nodefacts_master.query.proposal import WhatIf, given_rules, proposed_policy, proposed_rules
from nodefacts_proto.v1 import query_pb2 as pb


async def labels(master: Master, request: pb.LabelsRequest) -> LabelsView | None:
    """Returns None if the node has not reported."""
    name, planner = request.node, master.planner
    policy, warnings = await asyncio.to_thread(
        proposed_policy, master.policy_store.policy, request.policy
    )
    if (inputs := WhatIf(master, policy).inputs(name)) is None:
        return None
    desired = (await planner.plan_alone(inputs)).desired
    if request.stable:
        # Another machine of this class would hang on another switch, so it gets no position.
        sibling = inputs._replace(facts=sibling_of(inputs.facts), position=NOWHERE)
        desired = shared_with(desired, (await planner.plan_alone(sibling)).desired)
    files = await asyncio.to_thread(proposed_rules, request.policy)
    groups = await planner.once_rendered(
        name,
        lambda: run_groups(files, desired),
        lambda found: any(one is NOT_RENDERED for rules in found.values() for _, one in rules),
    )
    given = given_rules(files, policy, request.policy)
    published = master.policy_store.published_features()
    view = trial_view(Trial(given, desired, groups), published, request.explain)
    view["warnings"] = warnings
    return view
