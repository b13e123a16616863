from pathlib import Path

import click

from nodefacts import options
from nodefacts.inputs.objects import read_saved
from nodefacts.options import MasterFlags
from nodefacts.render.check import print_findings
from nodefacts.render.terminal import show
from nodefacts_core.reports.check import check as check_cluster
from nodefacts_runtime.kube.target import Kubeconfig


@click.command()
@options.from_file
@options.master_namespace
@options.kubeconfig
@options.output
def check(
    from_file: Path | None, master_namespace: str | None, kubeconfig: Kubeconfig, output: str
) -> None:
    """Find faults in the Nodes' labels and ResourceSlices. Needs no master.

    It also finds workloads that no node suits since a label changed, and MIG changes or driver
    upgrades that are stuck. It works on clusters that run NFD and GFD too. The exit status is 1 if
    there are errors.
    """
    if from_file:
        found = read_saved(from_file)
    else:
        # These are imported here and below, since a file needs neither aiohttp nor gRPC.
        from nodefacts.cluster import on_cluster
        from nodefacts.inputs.checked import read_checked

        found = on_cluster(kubeconfig, read_checked)
    view = check_cluster(found.nodes, found.dra, found.workloads)
    # Where a GPU is missing, a master's facts can name it.
    doubtful = {f.node for f in view["findings"] if f.code in ("gpu-not-in-slices", "gpu-degraded")}
    if not from_file and (asked := sorted(doubtful & found.dra.pools.keys())):
        from nodefacts.master_client.queries import facts_if_served

        facts = facts_if_served(asked, MasterFlags(None, kubeconfig, master_namespace))
        view = check_cluster(found.nodes, found.dra, found.workloads, facts)
    show(output, view, lambda: print_findings(view))
    raise SystemExit(1 if view["errors"] else 0)
