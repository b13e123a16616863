import click
import msgspec

from nodefacts import options
from nodefacts.master_client.queries import query_in_parts
from nodefacts.options import MasterFlags, option
from nodefacts.render.inventory import print_inventory
from nodefacts_core.fleet.inventory import COLUMNS, USUAL_COLUMNS, chosen_columns
from nodefacts_core.kube.selectors import parse_selector_text
from nodefacts_proto.v1.query_pb2 import FleetRequest


@click.command()
@click.argument("kind", type=click.Choice(["nodes", "gpus", "nics"]), default="nodes")
@options.selector
@option(
    "--columns",
    default="",
    metavar="A,B",
    help="Which columns, or `all`. A table has fewer by default.",
)
@options.master
@options.output_with("csv")
def inventory(
    kind: str,
    selector: str,
    columns: str,
    master: MasterFlags,
    output: str,
) -> None:
    """List the fleet's nodes, GPUs or NICs, one row each.

    \b
    nodefacts inventory gpus -o csv > gpus.csv
    nodefacts inventory nics -l pool=training --columns node,name,firmware
    """
    parse_selector_text(selector)
    asked = COLUMNS[kind] if columns == "all" else [name for name in columns.split(",") if name]
    shown = chosen_columns(kind, asked) or (USUAL_COLUMNS if output == "table" else COLUMNS)[kind]
    # These two are always fetched, so that a node that has not reported can be named.
    fetched = tuple(dict.fromkeys((*shown, "node", "report")))
    request = FleetRequest(selector=selector, kind=kind, columns=fetched)
    parts = query_in_parts(lambda stub: stub.Inventory, request, master)
    rows = [row for part in parts for row in msgspec.json.decode(part)]
    print_inventory(rows, fetched, len(shown), output)
