import click

from nodefacts import options
from nodefacts.master_client.queries import query
from nodefacts.options import MasterFlags
from nodefacts.render.outliers import print_outliers
from nodefacts.render.terminal import show
from nodefacts_core.fleet.outliers import OutliersView
from nodefacts_core.kube.selectors import parse_selector_text
from nodefacts_proto.v1.query_pb2 import FleetRequest


@click.command()
@options.selector
@options.master
@options.output
def outliers(selector: str, master: MasterFlags, output: str) -> None:
    """Show the nodes that differ from the others of their class.

    It compares GPUs, links, ports, firmware, drivers, the kernel, memory and the IOMMU, and needs
    no expectations. The exit status is 1 if it finds any.
    """
    parse_selector_text(selector)
    request = FleetRequest(selector=selector)
    view = query(lambda stub: stub.Outliers, request, OutliersView, master)
    show(output, view, lambda: print_outliers(view))
    if view["outliers"]:
        raise SystemExit(1)
