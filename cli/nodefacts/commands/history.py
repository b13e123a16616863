import click

from nodefacts import options
from nodefacts.cluster import on_cluster
from nodefacts.inputs.since import moment_of
from nodefacts.options import option
from nodefacts.render.history import print_fleet_history, print_history
from nodefacts.render.terminal import show
from nodefacts_core.base.errors import BadInput, Failure, quoted
from nodefacts_core.kube.selectors import parse_selector_text
from nodefacts_core.reports.history import FleetHistory, HistoryView, fleet_history, history_view
from nodefacts_runtime.kube.client import Api
from nodefacts_runtime.kube.nodes import list_nodes, read_named_node
from nodefacts_runtime.kube.target import Kubeconfig


@click.command()
@options.node_argument(default="")
@click.argument("key", default="")
@options.selector
@option(
    "--since",
    default="",
    metavar="WHEN",
    help="Only the changes since this time: 30m, 7d or 2027-01-31, in UTC.",
)
@options.kubeconfig
@options.output
def history(
    node: str, key: str, selector: str, since: str, kubeconfig: Kubeconfig, output: str
) -> None:
    """Show what has changed on Nodes, when, and why. Needs no master.

    Each Node keeps its last changes, 2 KiB of them. Name a KEY to see only the changes of that key.
    Without NODE, the command shows the whole fleet or the nodes that -l selects, and groups the
    nodes that had the same change.

    \b
    nodefacts history gpu-07 gpu.product
    nodefacts history -l pool=training --since 2h
    nodefacts history -l pool=training cuda.driver-version.full
    """
    chosen = parse_selector_text(selector)
    moment_of(since, 0)
    if selector and key:
        raise BadInput("give a NODE or -l, but not both; with -l, the one argument is a KEY")
    if not (node or selector or since):
        raise BadInput("name a node, or give -l SELECTOR or --since WHEN for the fleet")

    async def of_node(api: Api) -> HistoryView:
        found = await read_named_node(api, name)
        return history_view(found, key, moment_of(since, api.clock.now()))

    async def of_fleet(api: Api) -> FleetHistory:
        nodes = [one async for one in list_nodes(api) if chosen.matches(one.labels)]
        if selector and not nodes:
            raise Failure(
                f"no node matches {quoted(selector)}; see `kubectl get nodes --show-labels`"
            )
        return fleet_history(nodes, node, moment_of(since, api.clock.now()))

    if node and not selector:
        name = options.node_name(node.removeprefix("node/"))
        view = on_cluster(kubeconfig, of_node)
        show(output, view, lambda: print_history(view, key, is_recent=bool(since)))
    else:
        fleet = on_cluster(kubeconfig, of_fleet)
        show(output, fleet, lambda: print_fleet_history(fleet, node))
