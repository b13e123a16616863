"""Planning every node under a proposed policy. Nothing is written."""

import asyncio
import time
from dataclasses import replace

from nodefacts_core.base.errors import BadInput, Problem, did_you_mean, quoted
from nodefacts_core.config.cluster import parse_config
from nodefacts_core.config.plugin_setup import PluginSetup
from nodefacts_core.gate.decision import Cause, Fleet, Loss
from nodefacts_core.gate.forecast import forecast
from nodefacts_core.gate.losses import losses_in
from nodefacts_core.node.outputs import OutputKey
from nodefacts_core.planning.lint import failing, lint, mistakes
from nodefacts_core.planning.policy import Policy
from nodefacts_core.reports.diff import DiffView, changes_between, grouped
from nodefacts_core.rules.manifests import RuleFiles, parse_rule_files
from nodefacts_core.rules.model import Rule
from nodefacts_core.topology.position import NOWHERE
from nodefacts_master.master import Master
from nodefacts_master.policy.files import parse_gpu_configs
from nodefacts_master.reconcile.planner import Draft
from nodefacts_proto.v1 import query_pb2 as pb


async def diff(master: Master, request: pb.DiffRequest) -> DiffView:
    planner, current = master.planner, master.policy_store.policy
    proposed, warnings = await asyncio.to_thread(proposed_policy, current, request)
    published = master.policy_store.published_features()
    files = await asyncio.to_thread(proposed_rules, request)
    for rule in (*files.all_rules, *proposed.config.custom_rules):
        warnings += (f"rule {rule.id}: {text}" for text in lint(rule, proposed.config, published))
    warnings += (f"NodeFeatureGroup {name} is not compared; try `labels`" for name in files.groups)
    given = given_rules(files, proposed, request)
    unusable_rules = {rule.id for rule in given if mistakes(rule, proposed.config, published)}
    now, _ = master.positions.under(current)
    later, _ = master.positions.under(proposed)
    changes = []
    losses: dict[OutputKey, dict[str, Loss]] = {}
    problems: dict[Problem, list[str]] = {}
    planned = set()
    for name in sorted(master.store.reports):
        await asyncio.sleep(0)  # The cluster's own work goes on.
        before = await planner.finished_draft(name, current, now.get(name, NOWHERE))
        after = await planner.finished_draft(name, proposed, later.get(name, NOWHERE))
        if before and after:
            planned.add(name)
            unusable_rules |= failing(given, after.wanted)
            changes += [(name, change) for change in changes_between(before.plan, after.plan)]
            for loss in _new_losses(master, before, after):
                losses.setdefault(loss.key, {})[name] = loss
            for problem in {*after.wanted.problems, *after.plan.contested} - {
                *before.wanted.problems,
                *before.plan.contested,
            }:
                if str(problem) not in warnings:
                    problems.setdefault(problem, []).append(name)
    nodes = planner.nodes_in_scope()
    unplanned = nodes.keys() - planned

    def fleet(key: OutputKey) -> Fleet:
        losing, now = losses[key].keys(), time.monotonic()
        return master.gate.brake.count(key, losing, nodes, proposed.config, now, losing, unplanned)

    risky = [key for key, found in losses.items() if any(loss.ends_pods for loss in found.values())]
    return {
        "nodes": len(planned),
        "unreported": sorted(unplanned),
        "changes": grouped(changes),
        "gate": forecast(losses, fleet, proposed.config),
        "mayBeHeld": sorted(key for _, key in risky) if proposed.config.brake_enabled else [],
        "problems": [
            {"subject": problem.subject, "message": problem.message, "nodes": names}
            for problem, names in sorted(problems.items(), key=str)
        ],
        "warnings": sorted(warnings),
        "unusableRules": sorted(unusable_rules),
    }


def _new_losses(master: Master, before: Draft, after: Draft) -> list[Loss]:
    """Those that the proposal brings, and that are not due anyway."""
    brought = {(change.kind, change.key) for change in changes_between(before.plan, after.plan)}
    protection = master.policy_store.protection(after.policy.config)
    found = losses_in(after.plan, after.wanted, after.report, protection, lambda _: Cause.POLICY)
    return [loss for loss in found if loss.key in brought]


def proposed_rules(request: pb.DiffRequest) -> RuleFiles:
    return parse_rule_files((file.name, file.content) for file in request.rules)


def given_rules(files: RuleFiles, proposed: Policy, request: pb.DiffRequest) -> list[Rule]:
    """Those of the request's own files. A fault in one of the cluster's rules is not theirs."""
    return [*files.all_rules, *(proposed.config.custom_rules if request.config else ())]


def proposed_policy(policy: Policy, request: pb.DiffRequest) -> tuple[Policy, list[str]]:
    config, gpu_config = (
        [(file.name, file.content) for file in files]
        for files in (request.config, request.gpu_config)
    )
    warnings: list[str] = []
    if config:
        parsed, warnings = parse_config(config)
        policy = replace(policy, config=parsed)
    if gpu_config or request.gpu_config_is_folder:
        gpu_configs, more = parse_gpu_configs(gpu_config, request.gpu_config_is_folder)
        # Files alone do not say how the plugin is started, so that stays as it is.
        if gpu_configs.setup == PluginSetup():
            gpu_configs = replace(gpu_configs, setup=policy.gpu_configs.setup)
        policy, warnings = replace(policy, gpu_configs=gpu_configs), warnings + more
    objects = dict(policy.rule_objects)
    for name in set(request.deleted_rules):
        if objects.pop(name, None) is None:
            hint = did_you_mean(name, objects) or "; see `kubectl get nodefeaturerules`"
            raise BadInput(f"the cluster has no NodeFeatureRule {quoted(name)}{hint}")
    return replace(policy, rule_objects=objects | proposed_rules(request).objects), warnings
