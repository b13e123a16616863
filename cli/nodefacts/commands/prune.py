import logging
from collections.abc import Collection
from pathlib import Path

import click

from nodefacts import options
from nodefacts.options import option

log = logging.getLogger(__name__)


@click.command()
@option("--inherited", is_flag=True, help="Only the keys adopted from NFD that we do not make.")
@option("--force", is_flag=True, help="Go on although a master runs, or NVML has not answered.")
@options.dry_run
@options.kubeconfig
@options.output
def prune(
    inherited: bool, force: bool, dry_run: bool, kubeconfig: Path | None, output: str
) -> None:
    """Remove everything that nodefacts owns, and nothing else.

    This takes pci-10de.present away, upon which the GPU Operator evicts the driver.
    Look first with --dry-run. Stop the master first, or it puts everything back.
    """
    from nodefacts.running import run
    from nodefacts.takeover import report
    from nodefacts_core import takeover
    from nodefacts_core.node import Node
    from nodefacts_core.outputs import Key
    from nodefacts_core.plan import Plan
    from nodefacts_core.text import count, some
    from nodefacts_master.kube.api import connect
    from nodefacts_master.maintenance import Result, apply_everywhere, refuse_beside_master

    skipped: dict[str, list[str]] = {}

    def prune_inherited(node: Node) -> tuple[Plan, Collection[Key]]:
        if why := takeover.too_early_to_prune(node, force):
            skipped.setdefault(why, []).append(node.name)
            return Plan(node), ()
        return takeover.prune_inherited(node)

    async def work() -> list[Result]:
        async with connect(kubeconfig) as api:
            if not (inherited or force):
                await refuse_beside_master(api, dry_run)
            return await apply_everywhere(
                api, prune_inherited if inherited else takeover.prune, dry_run
            )

    results = run(work())
    for why, names in skipped.items():
        log.warning("skipped %s (%s): %s", count(len(names), "node"), some(names), why)
    report(results, "remove", "Removed", dry_run, output)
