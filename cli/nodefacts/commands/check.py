from pathlib import Path

import click

from nodefacts import options
from nodefacts.inputs.objects import CHECKED_KINDS, read_cluster
from nodefacts.render.check import print_findings
from nodefacts.render.terminal import show
from nodefacts_core.reports.check import check as check_nodes
from nodefacts_core.reports.check import check_view, in_scope
from nodefacts_runtime.kube.target import Kubeconfig


@click.command()
@options.from_file
@options.kubeconfig
@options.output
def check(from_file: Path | None, kubeconfig: Kubeconfig, output: str) -> None:
    """Find faults in the Nodes' labels and ResourceSlices. Needs no master.

    It works on clusters that run NFD and GFD too. The exit status is 1 if there are errors.
    """
    found = read_cluster(from_file, kubeconfig, CHECKED_KINDS)
    nodes, dra = in_scope(found.nodes, found.scope), found.dra
    findings = check_nodes(nodes, dra)
    # Where a GPU is missing, a master's facts can name it.
    doubtful = {one.node for one in findings if one.code in ("gpu-not-in-slices", "gpu-degraded")}
    if not from_file and (asked := sorted(doubtful & dra.pools.keys())):
        # Imported here, since most runs need no gRPC.
        from nodefacts.master_client.queries import facts_if_served

        findings = check_nodes(nodes, dra, facts_if_served(asked, kubeconfig))
    view = check_view(nodes, findings)
    show(output, view, lambda: print_findings(view))
    raise SystemExit(1 if view["errors"] else 0)
