import click

from nodefacts import options
from nodefacts.cluster import on_cluster
from nodefacts.render.takeover import report
from nodefacts_core.base.errors import BadInput
from nodefacts_core.maintenance import approval
from nodefacts_master.maintenance import Result, apply_everywhere
from nodefacts_runtime.kube.client import Api
from nodefacts_runtime.kube.target import Kubeconfig


@click.command()
@click.argument("keys", nargs=-1)
@options.dry_run
@options.kubeconfig
@options.output
def approve(keys: tuple[str, ...], dry_run: bool, kubeconfig: Kubeconfig, output: str) -> None:
    """Let the changes that the brake holds go ahead.

    The brake holds a change that can end pods when many nodes would get it at once. Such a change
    is the loss of a protected label, a taint that evicts or comes from a fault, a condition that
    turns False, or a `degraded` that comes from `expect`. Name KEYS to approve only the changes of
    those keys. Look first with --dry-run.
    """

    async def work(api: Api) -> list[Result]:
        return await apply_everywhere(api, lambda node: approval.approve(node, keys), dry_run)

    results = on_cluster(kubeconfig, work)
    if keys and not results:
        raise BadInput(
            f"the brake holds no change of {', '.join(keys)}; `nodefacts approve "
            "--dry-run` lists what it holds"
        )
    report(results, "approve the change of", "Approved the change of", dry_run, output)
