import logging
from collections.abc import Collection
from functools import partial

import click

from nodefacts import options
from nodefacts.cluster import on_cluster
from nodefacts.options import option
from nodefacts.render.takeover import report
from nodefacts_core.base.text import count, some
from nodefacts_core.gate.decision import Loss
from nodefacts_core.maintenance import pruning
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import OutputKey
from nodefacts_core.node.protection import Protection
from nodefacts_core.planning.plan import Plan
from nodefacts_master.maintenance import (
    Result,
    apply_everywhere,
    give_up_everywhere,
    read_protection,
    refuse_beside_master,
)
from nodefacts_master.numa.pruning import prune_topologies
from nodefacts_runtime.kube.client import Api
from nodefacts_runtime.kube.target import Kubeconfig

log = logging.getLogger(__name__)


@click.command()
@option(
    "--inherited",
    is_flag=True,
    help="Remove only the keys adopted from NFD that nodefacts does not produce.",
)
@option(
    "--force",
    is_flag=True,
    help="Remove keys even if a master runs, NVML has not answered, or a key is protected.",
)
@options.dry_run
@options.kubeconfig
@options.output
def prune(inherited: bool, force: bool, dry_run: bool, kubeconfig: Kubeconfig, output: str) -> None:
    """Remove everything that nodefacts owns, and nothing else.

    This removes the label pci-10de.present, and the GPU Operator then evicts the driver. Look first
    with --dry-run. Stop the master first, or it puts everything back.
    """
    skipped: dict[str, list[str]] = {}
    held: dict[Loss, set[str]] = {}

    def prune_inherited(
        protection: Protection, node: LabelledNode
    ) -> tuple[Plan, Collection[OutputKey]]:
        if why := pruning.too_early_to_prune(node, force):
            skipped.setdefault(why, []).append(node.name)
            return Plan(node), ()
        losses = pruning.held_from_pruning(node, protection, force)
        for loss in losses:
            held.setdefault(loss, set()).add(node.name)
        return pruning.prune_inherited(node, keep=[loss.key for loss in losses])

    async def work(api: Api) -> list[Result]:
        if inherited:
            step = partial(prune_inherited, await read_protection(api))
            return await apply_everywhere(api, step, dry_run)
        if not force:
            await refuse_beside_master(api, dry_run)
        await prune_topologies(api, dry_run)
        return await give_up_everywhere(api, pruning.prune, dry_run)

    results = on_cluster(kubeconfig, work)
    for why, names in skipped.items():
        log.warning("skipped %s (%s): %s", count(len(names), "node"), some(names), why)
    for loss, nodes in held.items():
        name, where = loss.key.name, count(len(nodes), "node")
        log.warning("kept %s on %s, since %s; --force removes it", name, where, loss.protected_by)
    report(results, "remove", "Removed", dry_run, output)
