from pathlib import Path

import click

from nodefacts import options


@click.command()
@options.from_file
@options.kubeconfig
@options.output
def check(from_file: Path | None, kubeconfig: Path | None, output: str) -> None:
    """Find faults in the Nodes' labels. Needs no master.

    It works on clusters that run NFD and GFD too. The exit status is 1 if there are errors.
    """
    from nodefacts.inputs.objects import read_nodes
    from nodefacts.render.check import print_findings
    from nodefacts.render.terminal import show
    from nodefacts_core.reports.check import check_view

    view = check_view(read_nodes(from_file, kubeconfig))
    show(output, view, lambda: print_findings(view["findings"], view["nodes"]))
    raise SystemExit(1 if view["errors"] else 0)
