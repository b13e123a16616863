import logging
from pathlib import Path

import click

from nodefacts import options
from nodefacts.cluster import on_cluster
from nodefacts.master_client.proposal import proposal
from nodefacts.master_client.queries import query
from nodefacts.options import MasterFlags, option
from nodefacts.render.diff import print_diff
from nodefacts.render.terminal import show
from nodefacts_core.base.errors import BadInput, Failure
from nodefacts_core.reports.diff import AffectedWorkload, Change, DiffView, affected
from nodefacts_runtime.kube.client import Api
from nodefacts_runtime.kube.listing import all_nodes
from nodefacts_runtime.kube.target import Kubeconfig
from nodefacts_runtime.kube.workloads import all_workloads

log = logging.getLogger(__name__)


@click.command()
@options.config
@options.gpu_config
@options.rules
@option(
    "--delete-rule",
    multiple=True,
    metavar="NAME",
    help="Show the effect of deleting this NodeFeatureRule. Repeatable.",
)
@options.master
@options.output
def diff(
    config: tuple[Path, ...],
    gpu_config: Path | None,
    rules: tuple[Path, ...],
    delete_rule: tuple[str, ...],
    master: MasterFlags,
    output: str,
) -> None:
    """Show what a new config or rule would change. Writes nothing.

    --config and --gpu-config each take the place of the master's whole file. --rules are added to
    the cluster's, or replace those of the same name. What is not given stays as it is. The exit
    status is 1 if one of the given rules cannot be used.
    """
    if not (config or gpu_config or rules or delete_rule):
        raise BadInput(
            "there is nothing to compare; give --config, --gpu-config, --rules or --delete-rule"
        )
    request = proposal(config, gpu_config, rules, delete_rule)
    view = query(lambda stub: stub.Diff, request, DiffView, master)
    try:
        view["workloads"] = _affected(view["changes"], master.kubeconfig)
    except Failure as error:
        view["workloads"] = None
        log.warning("cannot tell which workloads select on the changed labels: %s", error)
    unusable = view.pop("unusableRules", ())
    show(output, view, lambda: print_diff(view))
    raise SystemExit(1 if unusable else 0)


def _affected(changes: list[Change], kubeconfig: Kubeconfig) -> list[AffectedWorkload]:
    async def look(api: Api) -> list[AffectedWorkload]:
        return affected(await all_workloads(api), changes, await all_nodes(api))

    return on_cluster(kubeconfig, look) if any(change.action != "add" for change in changes) else []
