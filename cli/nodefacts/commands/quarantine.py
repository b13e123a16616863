import click

from nodefacts import options
from nodefacts.cluster import on_cluster
from nodefacts.options import option
from nodefacts.render.quarantine import print_quarantined
from nodefacts.render.takeover import require_written
from nodefacts.render.terminal import show
from nodefacts_core.base.errors import BadInput
from nodefacts_core.base.text import printable
from nodefacts_core.node.quarantine import LONGEST_REASON
from nodefacts_core.reports.quarantine import Outcome
from nodefacts_master.quarantining import quarantine_nodes
from nodefacts_runtime.kube.target import Kubeconfig


@click.command()
@options.node_argument("nodes", nargs=-1, required=True, metavar="NODE...")
@option(
    "--reason",
    default="",
    help="The reason, such as a ticket's number. It is kept on the Node and in its history.",
)
@option("--release", is_flag=True, help="End the quarantine.")
@options.dry_run
@options.kubeconfig
@options.output
def quarantine(
    nodes: tuple[str, ...],
    reason: str,
    release: bool,
    dry_run: bool,
    kubeconfig: Kubeconfig,
    output: str,
) -> None:
    """Keep new pods off nodes until a person releases them. Needs no master.

    It adds a NoSchedule taint, and keeps cluster-autoscaler and Karpenter from removing the node.
    Running pods stay. --release removes the taint and that protection. A release is refused while a
    health check is known to fail, and the exit status is then 1.

    \b
    nodefacts quarantine gpu-07 --reason "RMA-4711, waits for a GPU"
    nodefacts quarantine gpu-07 --release
    """
    reason = printable(reason.strip())
    if not (reason or release):
        raise BadInput("give --reason, so that the next person knows why the node is held")
    if len(reason) > LONGEST_REASON:
        raise BadInput(f"--reason has {len(reason):,} characters; the limit is {LONGEST_REASON}")
    names = [options.node_name(name.removeprefix("node/")) for name in nodes]
    view = on_cluster(
        kubeconfig, lambda api: quarantine_nodes(api, names, reason, release, dry_run)
    )
    show(output, view, lambda: print_quarantined(view))
    require_written(view["failed"])
    if any(node["outcome"] is Outcome.REFUSED for node in view["nodes"]):
        raise SystemExit(1)
