from pathlib import Path

import click

from nodefacts import options
from nodefacts.inputs.expectations import expectation_files
from nodefacts.master_client.overview import fleet_report
from nodefacts.options import PATH, MasterFlags
from nodefacts.render.report import as_page
from nodefacts.render.terminal import say
from nodefacts_core.base.errors import BadInput
from nodefacts_core.base.text import count
from nodefacts_core.kube.selectors import parse_selector_text
from nodefacts_core.reports.report_layout import layout_of
from nodefacts_proto.v1.query_pb2 import FleetRequest
from nodefacts_runtime.files import write_whole


@click.command()
@click.argument("file", type=PATH, metavar="FILE.html")
@options.expect
@options.selector
@options.master
def report(file: Path, expect: tuple[Path, ...], selector: str, master: MasterFlags) -> None:
    """Write the fleet as one page for a browser or a printer.

    It has the findings with their next steps, the GPUs by rack, the faults over time, the hosts by
    rail, and the spread of drivers and firmware. The file needs no network.

    \b
    nodefacts report fleet.html
    nodefacts report rack.html -l rack=r12 --expect rack.yaml
    """
    # This also keeps a slip of the hand from overwriting the file of --expect.
    if file.suffix.lower() not in (".html", ".htm"):
        raise BadInput(f"{file} does not end in .html; name the page to write, such as fleet.html")
    parse_selector_text(selector)
    request = FleetRequest(selector=selector, expect=expectation_files(expect))
    scope = [f"The nodes that match {selector}."] if selector else []
    scope += [f"Compared with {', '.join(path.name for path in expect)}."] if expect else []
    view = fleet_report(request, master)
    write_whole(file, as_page(view, layout_of(view), scope))
    findings = count(len(view["findings"]), "finding")
    say(f"Wrote {file}: {count(len(view['nodes']), 'node')}, {findings}.")
