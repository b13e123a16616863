import click

from nodefacts import options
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
    from nodefacts.event_loop import run
    from nodefacts.render.history import print_history
    from nodefacts.render.terminal import show
    from nodefacts_core.node.model import LabelledNode
    from nodefacts_core.reports.history import history_view
    from nodefacts_runtime.kube.client import connect
    from nodefacts_runtime.kube.nodes import read_named_node

    name = options.node_name(node.removeprefix("node/"))

    async def read() -> LabelledNode:
        async with connect(kubeconfig) as api:
            return await read_named_node(api, name)

    view = history_view(run(read()), key)
    show(output, view, lambda: print_history(view, key))
