import click

from nodefacts import options
from nodefacts.cluster import on_cluster
from nodefacts.options import option
from nodefacts.render.takeover import report
from nodefacts_core.maintenance import takeover
from nodefacts_master.maintenance import (
    Result,
    apply_everywhere,
    give_up_everywhere,
    refuse_beside_master,
    refuse_beside_nfd,
)
from nodefacts_runtime.kube.client import Api
from nodefacts_runtime.kube.target import Kubeconfig


@click.command()
@option("--undo", is_flag=True, help="Hand every key that nodefacts owns back to NFD.")
@options.dry_run
@options.kubeconfig
@options.output
def adopt(undo: bool, dry_run: bool, kubeconfig: Kubeconfig, output: str) -> None:
    """Take over the labels that NFD and GFD wrote. None is touched.

    Run `nodefacts preflight` and stop nfd-master first. Before --undo, stop the nodefacts master or
    put it in a dry run.
    """

    async def work(api: Api) -> list[Result]:
        if not undo:
            await refuse_beside_nfd(api, dry_run)
            return await apply_everywhere(api, takeover.adopt, dry_run)
        await refuse_beside_master(api, dry_run)
        return await give_up_everywhere(api, takeover.hand_back, dry_run)

    words = ("hand back", "Handed back") if undo else ("adopt", "Adopted")
    report(on_cluster(kubeconfig, work), *words, dry_run, output)
