import click

from nodefacts import options
from nodefacts.cluster import on_cluster
from nodefacts.render.health import print_accepted
from nodefacts.render.takeover import require_written
from nodefacts.render.terminal import show
from nodefacts_master.maintenance import accept_nodes
from nodefacts_runtime.kube.target import Kubeconfig


@click.command()
@click.argument("nodes", nargs=-1, required=True, metavar="NODE...")
@options.dry_run
@options.kubeconfig
@options.output
def accept(nodes: tuple[str, ...], dry_run: bool, kubeconfig: Kubeconfig, output: str) -> None:
    """Take nodes' present hardware as their baseline.

    A Node remembers the most GPUs, NVLinks and active RDMA ports that it has had, and less is a
    fault. Run this when hardware was taken out on purpose. It clears no other fault.
    """
    names = [options.node_name(name.removeprefix("node/")) for name in nodes]
    view = on_cluster(kubeconfig, lambda api: accept_nodes(api, names, dry_run))
    show(output, view, lambda: print_accepted(view))
    require_written(view["failed"])
