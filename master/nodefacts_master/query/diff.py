"""Planning every node under a proposed policy. Nothing is written."""

import asyncio
import time

from nodefacts_core.base.errors import Problem
from nodefacts_core.gate.decision import Cause, Loss, LossCount
from nodefacts_core.gate.forecast import forecast
from nodefacts_core.gate.losses import losses_in
from nodefacts_core.node.outputs import OutputKey
from nodefacts_core.planning.sharing import Planned
from nodefacts_core.reports.diff import DiffView, changes_between, grouped
from nodefacts_core.reports.lint import failing, lint, mistakes
from nodefacts_master.master import Master
from nodefacts_master.query.proposal import given_rules, proposed_policy, proposed_rules, what_if
from nodefacts_proto.v1 import query_pb2 as pb


async def diff(master: Master, request: pb.DiffRequest) -> DiffView:
    current = master.policy_store.policy
    proposed, warnings = await asyncio.to_thread(proposed_policy, current, request)
    published = master.policy_store.published_features()
    files = await asyncio.to_thread(proposed_rules, request)
    for rule in (*files.all_rules, *proposed.config.custom_rules):
        warnings += (f"rule {rule.id}: {text}" for text in lint(rule, proposed.config, published))
    warnings += (
        f"NodeFeatureGroup {name} is not compared; `nodefacts labels --rules` shows whether a "
        "machine belongs to it"
        for name in files.groups
    )
    given = given_rules(files, proposed, request)
    unusable_rules = {rule.id for rule in given if mistakes(rule, proposed.config, published)}
    now, later = await what_if(master, current, proposed)
    is_expect_edited = proposed.config.expectations != current.config.expectations
    changes = []
    losses: dict[OutputKey, dict[str, Loss]] = {}
    problems: dict[Problem, list[str]] = {}
    planned = set()
    for name in sorted(master.fleet.reports()):
        await asyncio.sleep(0)  # The cluster's own work goes on.
        if not ((present := now.inputs(name)) and (edited := later.inputs(name))):
            continue
        if is_expect_edited:
            # A shortfall of links or ports waits for a second reading, which a forecast has not.
            present, edited = (one._replace(is_read_once=True) for one in (present, edited))
        before, after = await now.plan(present), await later.plan(edited)
        planned.add(name)
        unusable_rules |= failing(given, after.desired)
        # What is due anyway is not the proposal's doing.
        brought = {
            OutputKey(one.kind, one.key): one for one in changes_between(before.plan, after.plan)
        }
        changes += [(name, change) for change in brought.values()]
        for loss in losses_in(after.plan, after.desired, lambda _: Cause.POLICY):
            if loss.key in brought:
                losses.setdefault(loss.key, {})[name] = loss
        for problem in _problems(after) - _problems(before):
            if str(problem) not in warnings:
                problems.setdefault(problem, []).append(name)
    nodes = master.fleet.nodes_in_scope()
    unplanned = nodes.keys() - planned

    def count(key: OutputKey) -> LossCount:
        losing, now = losses[key].keys(), time.monotonic()
        by_health = all(loss.by_health for loss in losses[key].values())
        return master.fleet.brake.count(
            key, losing, nodes, proposed.config, now, losing, unplanned, by_health
        )

    risky = [key for key, found in losses.items() if any(loss.ends_pods for loss in found.values())]
    return {
        "nodes": len(planned),
        "unreported": sorted(unplanned),
        "changes": grouped(changes),
        "gate": forecast(losses, count, proposed.config),
        "mayBeHeld": sorted(key.name for key in risky) if proposed.config.brake_enabled else [],
        "problems": [
            {"subject": problem.subject, "message": problem.message, "nodes": names}
            for problem, names in sorted(problems.items(), key=str)
        ],
        "warnings": sorted(warnings),
        "unusableRules": sorted(unusable_rules),
    }


def _problems(made: Planned) -> set[Problem]:
    return {*made.desired.problems, *made.plan.contested}
