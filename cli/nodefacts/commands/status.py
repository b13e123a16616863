import click

from nodefacts import options
from nodefacts.master_client.preflight import present_preflight
from nodefacts.master_client.queries import query
from nodefacts.options import MasterFlags, option
from nodefacts.render.preflight import verdict
from nodefacts.render.status import needs_attention, print_status
from nodefacts.render.terminal import say, show
from nodefacts_core.base.errors import Failure
from nodefacts_core.reports.status import StatusView
from nodefacts_proto.v1.query_pb2 import StatusRequest


@click.command()
@option("--problems", is_flag=True, help="List only the nodes that need attention.")
@options.master
@options.output
def status(problems: bool, master: MasterFlags, output: str) -> None:
    """Show each node's GPUs, its agent, and what is wrong with it."""
    view = query(lambda stub: stub.Status, StatusRequest(), StatusView, master)
    if problems:
        view["nodes"] = list(filter(needs_attention, view["nodes"]))

    def print_all() -> None:
        print_status(view)
        if view["master"]["dryRun"]:
            say(_next_step(master))

    show(output, view, print_all)


def _next_step(master: MasterFlags) -> str:
    try:
        return verdict(present_preflight(master))
    except Failure:
        # The master may lack this query, or the user the right to list the workloads.
        return "`nodefacts preflight` shows what a takeover would change."
