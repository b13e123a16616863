import click

from nodefacts import options
from nodefacts.master_client.overview import fleet_status, node_page
from nodefacts.master_client.preflight import present_preflight
from nodefacts.options import MasterFlags, option
from nodefacts.render.node_page import print_page
from nodefacts.render.preflight import verdict
from nodefacts.render.status import needs_attention, print_status
from nodefacts.render.terminal import say, show
from nodefacts_core.base.errors import Failure


@click.command()
@options.node_argument(required=False)
@option("--problems", is_flag=True, help="List only the nodes that need attention.")
@options.master
@options.output
def status(node: str | None, problems: bool, master: MasterFlags, output: str) -> None:
    """Show what is wrong in the fleet, or one node on a page.

    It prints a line for each node, and sums up what `health`, `check` and `outliers` find. With
    NODE, it shows that node's GPUs and their pods, its open and past faults, and its last changes.

    \b
    nodefacts status --problems
    nodefacts status gpu-07
    """
    if node:
        page = node_page(options.node_name(node.removeprefix("node/")), master)
        show(output, page, lambda: print_page(page))
        return
    view = fleet_status(master)
    if problems:
        view["nodes"] = list(filter(needs_attention, view["nodes"]))

    def print_all() -> None:
        print_status(view)
        if view["master"] and view["master"]["dryRun"]:
            say(_next_step(master))

    show(output, view, print_all)


def _next_step(master: MasterFlags) -> str:
    try:
        return verdict(present_preflight(master))
    except Failure:
        # The master may lack this query, or the user the right to list the workloads.
        return "`nodefacts preflight` shows what a takeover would change."
