import click

from nodefacts import options
from nodefacts.cluster import on_cluster
from nodefacts.options import option
from nodefacts.render.health import print_accepted
from nodefacts.render.takeover import require_written
from nodefacts.render.terminal import show
from nodefacts_core.base.errors import BadInput, did_you_mean, quoted
from nodefacts_core.health.checks import CHECKS
from nodefacts_master.accepting import accept_nodes
from nodefacts_runtime.kube.target import Kubeconfig


@click.command()
@options.node_argument("nodes", nargs=-1, required=True, metavar="NODE...")
@option(
    "--fault",
    "checks",
    multiple=True,
    metavar="CHECK",
    help="Close the open faults of this check, such as xid, and do not change the baseline. "
    "Repeatable.",
)
@options.dry_run
@options.kubeconfig
@options.output
def accept(
    nodes: tuple[str, ...],
    checks: tuple[str, ...],
    dry_run: bool,
    kubeconfig: Kubeconfig,
    output: str,
) -> None:
    """Accept a node's present hardware, or close a fault by hand.

    A Node remembers the most GPUs, NVLinks and active RDMA ports that it has had, as its baseline.
    Having less than the baseline is a fault. Run this command when hardware was removed on purpose.

    With --fault, the command closes faults whose repair nodefacts cannot see. If the evidence is
    still there, the fault opens again and the exit status is 1. Old lines of the kernel log do not
    open a fault again.

    \b
    nodefacts accept gpu-07 --dry-run
    nodefacts accept gpu-07 --fault xid
    """
    for check in checks:
        if check not in CHECKS:
            hint = did_you_mean(check, CHECKS) or (
                "; `nodefacts health NODE` shows each fault's check in brackets"
            )
            raise BadInput(f"there is no check {quoted(check)}{hint}")
    names = [options.node_name(name.removeprefix("node/")) for name in nodes]
    view = on_cluster(kubeconfig, lambda api: accept_nodes(api, names, checks, dry_run))
    show(output, view, lambda: print_accepted(view, is_of_faults=bool(checks)))
    require_written(view["failed"])
    if checks and any(node["reopened"] for node in view["nodes"]):
        raise SystemExit(1)
