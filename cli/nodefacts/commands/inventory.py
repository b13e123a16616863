from collections.abc import Iterable, Sequence
from functools import partial

import click
import msgspec

from nodefacts import options
from nodefacts.cluster import on_cluster
from nodefacts.inputs.use import read_use
from nodefacts.master_client.connection import OffLimits
from nodefacts.master_client.off_limits import nodes_instead
from nodefacts.master_client.queries import query_in_parts
from nodefacts.options import MasterFlags, option
from nodefacts.render.inventory import print_inventory, print_rows
from nodefacts_core.fleet.inventory import COLUMNS, USUAL_COLUMNS, Row, chosen_columns
from nodefacts_core.kube.selectors import Selector, parse_selector_text
from nodefacts_core.reports.models import model_rows
from nodefacts_core.reports.recorded import recorded_rows
from nodefacts_proto.v1.query_pb2 import FleetRequest
from nodefacts_runtime.kube.client import Api
from nodefacts_runtime.kube.listing import all_nodes


@click.command()
@click.argument("kind", type=click.Choice(list(COLUMNS)), default="nodes")
@options.selector
@option(
    "--columns",
    default="",
    metavar="A,B",
    help="The columns to print, or `all`. By default a table shows only the main ones.",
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
    """List the fleet's GPU models, nodes, GPUs or NICs, one row each.

    `models` needs no master. It lists each GPU model or MIG profile, how many devices are healthy
    and free, and the resource and the selector that a pod needs to get one.

    \b
    nodefacts inventory models
    nodefacts inventory gpus -o csv > gpus.csv
    nodefacts inventory nics -l pool=training --columns node,name,firmware
    """
    chosen = parse_selector_text(selector)
    asked = COLUMNS[kind] if columns == "all" else [name for name in columns.split(",") if name]
    shown = chosen_columns(kind, asked) or (USUAL_COLUMNS if output == "table" else COLUMNS)[kind]
    if kind == "models":
        models = on_cluster(master.kubeconfig, lambda api: _models(api, chosen))
        print_rows(shown, _cells(models, shown), output)
        return
    # These two are always fetched, so that a node that has not reported can be named.
    fetched = tuple(dict.fromkeys((*shown, "node", "report")))
    request = FleetRequest(selector=selector, kind=kind, columns=fetched)
    try:
        parts = query_in_parts(lambda stub: stub.Inventory, request, master)
        rows = [row for part in parts for row in msgspec.json.decode(part)]
    except OffLimits as refusal:
        # A Node records nothing of its NICs but their health.
        if kind == "nics":
            raise
        nodes = on_cluster(master.kubeconfig, partial(nodes_instead, refusal=refusal))
        matching = (node for node in nodes if chosen.matches(node.labels))
        rows = _cells((row for node in matching for row in recorded_rows(kind, node)), fetched)
    print_inventory(rows, fetched, len(shown), output)


async def _models(api: Api, chosen: Selector) -> list[Row]:
    nodes = [node for node in await all_nodes(api) if chosen.matches(node.labels)]
    return model_rows(nodes, *await read_use(api))


def _cells(rows: Iterable[Row], columns: Sequence[str]) -> list[list[str]]:
    return [[row.get(name, "") for name in columns] for row in rows]
