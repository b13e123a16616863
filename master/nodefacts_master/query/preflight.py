"""Planning every node as if `adopt` had run and GFD had stopped. Nothing is written."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace

from nodefacts_core.base.tallies import lists_by_key
from nodefacts_core.base.text import some
from nodefacts_core.gate.forecast import held_in_takeover
from nodefacts_core.maintenance.dry_run import (
    as_adopted,
    differences,
    has_other_instance,
    without_gfd,
)
from nodefacts_core.node.ownership import NFD, read_lists, read_ownership
from nodefacts_core.planning.desired import Inputs
from nodefacts_core.planning.policy import Policy
from nodefacts_core.reports.preflight import (
    KeyAtStake,
    PreflightView,
    at_stake,
    grouped,
    lacks_a_cause,
)
from nodefacts_master.master import Master
from nodefacts_master.policy.files import parse_gpu_map
from nodefacts_master.query.proposal import WhatIf, proposed_policy, what_if
from nodefacts_proto.v1 import query_pb2 as pb


async def preflight(master: Master, request: pb.DiffRequest) -> PreflightView:
    policy, warnings = await asyncio.to_thread(_proposed, master.policy_store.policy, request)
    (proposed,) = await what_if(master, policy)
    nodes = sorted(master.fleet.nodes.items())
    unreported, of_instances = [], []
    found: dict[KeyAtStake, list[str]] = {}
    for name, node in nodes:
        await asyncio.sleep(0)  # The cluster's own work goes on.
        adopted = as_adopted(node)
        if has_other_instance(adopted):
            of_instances.append(name)
        if inputs := proposed.inputs(name):
            for one in await _dry_run(master, proposed, inputs._replace(node=adopted)):
                found.setdefault(one, []).append(name)
        elif read_ownership(adopted.annotations).inherited:
            unreported.append(name)
    return {
        "dryRun": master.dry_run,
        "nodes": len(nodes),
        "nodesOfNfd": sum(1 for _, node in nodes if read_lists(node.annotations, NFD)),
        "unreported": unreported,
        "nodesOfInstances": of_instances,
        "keys": grouped(found),
        "warnings": sorted({*warnings, *master.policy_store.errors, *_numa_warnings(master)}),
        "topologyUpdater": master.numa is not None,
    }


def _numa_warnings(master: Master) -> Iterator[str]:
    if master.numa is None:
        return
    if problem := master.numa.problem:
        yield problem
    by_cause = lists_by_key((master.numa.problem_of(name), name) for name in sorted(master.streams))
    for cause, names in by_cause.items():
        if cause:
            yield f"The NodeResourceTopology of {some(names)} would not be updated, since {cause}"


def _proposed(present: Policy, request: pb.DiffRequest) -> tuple[Policy, list[str]]:
    """The plugin's files are read as those of --gpu-config-map are, which the values would set."""
    files = [(file.name, file.content) for file in request.gpu_config]
    request.ClearField("gpu_config")
    request.ClearField("gpu_config_is_folder")
    policy, warnings = proposed_policy(present, request)
    if not files:
        return policy, warnings
    gpu_configs, more = parse_gpu_map(files)
    return replace(policy, gpu_configs=gpu_configs), warnings + more


async def _dry_run(master: Master, proposed: WhatIf, adopted: Inputs) -> list[KeyAtStake]:
    now = later = await proposed.plan(adopted)
    if (facts := without_gfd(adopted.facts)) is not adopted.facts:
        later = await proposed.plan(adopted._replace(facts=facts))
    found = list(differences(later.desired, later.plan))
    if lacks_a_cause(found, later.desired):
        later = await master.planner.plan_alone(later.desired.inputs)
    held = held_in_takeover(later.plan, later.desired)
    return [
        replace(
            at_stake(one, later.desired, now.desired.outputs.get(one.key)), held=one.key in held
        )
        for one in found
    ]
