from pathlib import Path

import click

from nodefacts import options
from nodefacts.inputs.expectations import expectation_files
from nodefacts.master_client.queries import query
from nodefacts.options import MasterFlags
from nodefacts.render.outliers import print_inspection, print_outliers
from nodefacts.render.terminal import show
from nodefacts_core.fleet.inspection import InspectionView, has_findings
from nodefacts_core.fleet.outliers import OutliersView
from nodefacts_core.kube.selectors import parse_selector_text
from nodefacts_proto.v1.query_pb2 import FleetRequest


@click.command()
@options.expect
@options.selector
@options.master
@options.output
def outliers(expect: tuple[Path, ...], selector: str, master: MasterFlags, output: str) -> None:
    """Show the nodes that differ from their peers or from a file.

    Without --expect, it compares the GPUs, links, ports, disks, firmware, drivers, kernel and
    memory of the nodes in each node class. A class needs at least five nodes. The exit status is 1
    if it finds an outlier.

    With --expect it compares any number of nodes with the file, and changes nothing. The exit
    status is 1 if a node differs, is missing, cannot be read, is miscabled or has a fault.

    \b
    nodefacts outliers
    nodefacts outliers --expect rack.yaml
    """
    parse_selector_text(selector)
    request = FleetRequest(selector=selector, expect=expectation_files(expect))
    if expect:
        inspected = query(lambda stub: stub.Inspect, request, InspectionView, master)
        show(output, inspected, lambda: print_inspection(inspected))
        raise SystemExit(1 if has_findings(inspected) else 0)
    view = query(lambda stub: stub.Outliers, request, OutliersView, master)
    show(output, view, lambda: print_outliers(view))
    raise SystemExit(1 if view["outliers"] else 0)
