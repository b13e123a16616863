"""The questions about one node."""

import asyncio

from nodefacts_core.base.errors import BadInput, Failure, did_you_mean, quoted
from nodefacts_core.facts.nodefeature import features_json, reading_problems
from nodefacts_core.gate.causes import Causes
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.planning.derive import made_features
from nodefacts_core.planning.policy import Policy
from nodefacts_core.reconcile.review import review
from nodefacts_core.reports.explain import Explanation, explain
from nodefacts_core.reports.labels import LabelsView
from nodefacts_core.reports.trial import Trial, run_groups, shared_with, sibling_of, trial_view
from nodefacts_core.reports.views import HeldFacts
from nodefacts_core.rules.engine import NOT_RENDERED
from nodefacts_core.topology.position import NOWHERE
from nodefacts_master.master import Master
from nodefacts_master.query.proposal import given_rules, proposed_policy, proposed_rules, what_if
from nodefacts_proto.v1 import query_pb2 as pb

OUT_OF_SCOPE = "no agent is meant to run there"


def known_node(master: Master, name: str) -> LabelledNode:
    if name not in (nodes := master.fleet.nodes):
        hint = did_you_mean(name, nodes) or "; see `kubectl get nodes`"
        raise BadInput(f"there is no node {quoted(name)}{hint}")
    return nodes[name]


def _why_silent(master: Master, node: LabelledNode) -> str:
    if not master.fleet.is_in_scope(node):
        return (
            f"{OUT_OF_SCOPE}; the node does not run Linux, or agent.nodeSelector, agent.affinity "
            "or agent.tolerations leaves it out"
        )
    if seconds := master.fleet.returns_within(node):
        return f"its agent will reconnect to the new leader within {seconds}s; ask again then"
    return "its agent has not reported to this master; check that an agent pod runs on the node"


def no_report(master: Master, name: str) -> Failure:
    return Failure(f"node {name}: {_why_silent(master, known_node(master, name))}")


async def held_facts(master: Master, request: pb.NodeRequest) -> HeldFacts:
    if (report := master.fleet.state(request.node).report) is None:
        raise no_report(master, request.node)
    facts = Policy().published_facts(report.facts, master.policy_store.third_parties(request.node))
    if health := master.fleet.state(request.node).health:
        facts.update(made_features(facts, health))
    features = features_json(facts, with_old=True)
    return {"features": features, "problems": list(reading_problems(report.facts))}


async def node_labels(master: Master, request: pb.LabelsRequest) -> LabelsView:
    """What the node would get under the cluster's policy, or under a proposed one."""
    name, planner = request.node, master.planner
    policy, warnings = await asyncio.to_thread(
        proposed_policy, master.policy_store.policy, request.policy
    )
    (proposed,) = await what_if(master, policy)
    if (inputs := proposed.inputs(name)) is None:
        raise no_report(master, name)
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


async def explanation(master: Master, request: pb.NodeRequest) -> Explanation:
    node = known_node(master, request.node)
    if (inputs := master.planner.inputs(node.name)) is None:
        return explain(node, request.key, None, _why_silent(master, node))
    desired, whole = await master.planner.plan_alone(inputs)
    state = master.fleet.state(node.name)
    # This is the review of the node's next step. Its state is not kept, so nothing is decided.
    known = review(state, whole, Causes(desired), master.planner.view_for(node.name))
    caveat = state.write_error
    if master.dry_run:
        caveat = "the master is in a dry run and writes nothing"
    elif node.name not in master.streams:
        caveat = caveat or "its agent is not connected now, so these facts may be old"
    return explain(node, request.key, known, caveat)
