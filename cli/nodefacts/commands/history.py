import click

from nodefacts import options
from nodefacts.cluster import on_cluster
from nodefacts.render.history import print_history
from nodefacts.render.terminal import show
from nodefacts_core.reports.history import history_view
from nodefacts_runtime.kube.nodes import read_named_node
from nodefacts_runtime.kube.target import Kubeconfig


@click.command()
@click.argument("node")
@click.argument("key", default="")
@options.kubeconfig
@options.output
def history(node: str, key: str, kubeconfig: Kubeconfig, output: str) -> None:
    """Show what has changed on a Node, when, and why. Needs no master.

    The Node keeps its last changes, 2 KiB of them. Name a KEY to see only that one's.
    """
    name = options.node_name(node.removeprefix("node/"))
    view = history_view(on_cluster(kubeconfig, lambda api: read_named_node(api, name)), key)
    show(output, view, lambda: print_history(view, key))
