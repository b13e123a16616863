import logging
from pathlib import Path

import click

from nodefacts import options
from nodefacts.options import option
from nodefacts.render.emit import print_emitted
from nodefacts.render.terminal import show
from nodefacts.render.topology import as_dot, print_tree
from nodefacts_core.base.errors import BadInput
from nodefacts_core.kube.objects import SchedulableNode
from nodefacts_core.reports.fabric import FabricView, fabric_view, faults_in
from nodefacts_core.reports.network import (
    NetworkView,
)
from nodefacts_master.policy.files import wiring_files
from nodefacts_runtime.kube.target import Kubeconfig
from nodefacts_runtime.reloading import config_files

log = logging.getLogger(__name__)


@click.command()
@options.fabric_files
@option(
    "--keys",
    help=(
        "alibaba, topograph, or label keys joined by commas, nearest the node first.  [default: "
        "the ClusterNetworkTopology's, or those that the Nodes have]"
    ),
)
@option(
    "--emit",
    type=click.Choice(
        ["koordinator", "kueue", "kueue-v1beta1", "kai", "volcano", "slurm-tree", "slurm-block"]
    ),
    help="Print the network as that scheduler takes it.",
)
@options.selector
@options.config
@options.master
@options.kubeconfig
@option(
    "-o",
    "--output",
    type=click.Choice(["table", "json", "yaml", "dot"]),
    default="table",
    help="How to print. dot is for Graphviz.",
)
def topology(
    ibnetdiscover: Path | None,
    slurm_topology: Path | None,
    keys: str | None,
    emit: str | None,
    kubeconfig: Kubeconfig,
    output: str,
    selector: str,
    config: tuple[Path, ...],
    master: tuple[str, int] | None,
) -> None:
    """Draw the network, with the free GPUs and the faults in each part.

    It reads the Nodes' labels, and asks a master only for cabling faults. Given a file, it needs
    no cluster, and takes the switches to ignore from --config. The exit status is 1 if it finds
    a fault in the file or in the cabling.

    \b
    nodefacts topology -o dot | dot -Tsvg > network.svg
    nodefacts topology --emit koordinator | kubectl apply -f -
    nodefacts topology --ibnetdiscover fabric.txt
    """
    needs_cluster = keys or selector or emit not in (None, "volcano", "slurm-tree", "slurm-block")
    if len([choice for choice in (ibnetdiscover, slurm_topology, needs_cluster) if choice]) > 1:
        raise BadInput(
            "give one of --ibnetdiscover and --slurm-topology, or else --emit, --keys and -l, "
            "which need a cluster. From a file, --emit makes volcano, slurm-tree and slurm-block"
        )
    view: FabricView | NetworkView
    nodes: list[SchedulableNode] = []
    if ibnetdiscover or slurm_topology:
        view = _from_file(ibnetdiscover, slurm_topology, config)
        is_miswired = any(faults_in(view["tree"]))
    else:
        # Imported here, since a file needs neither gRPC nor aiohttp.
        from nodefacts.inputs.network import mark_node_faults, read_network

        view, nodes = read_network(keys, selector, kubeconfig, use_object=emit != "koordinator")
        is_miswired = False if emit else mark_node_faults(view, nodes, master, kubeconfig)
    if emit:
        print_emitted(emit, view, nodes, output)
        for fault in faults_in(view["tree"]):
            log.warning("%s: %s", fault["subject"], fault["message"])
    elif output == "dot":
        print(as_dot(view["tree"]))
    else:
        show(output, view, lambda: print_tree(view))
    raise SystemExit(1 if is_miswired else 0)


def _from_file(
    ibnetdiscover: Path | None, slurm: Path | None, config: tuple[Path, ...]
) -> FabricView:
    return fabric_view(wiring_files(None, ibnetdiscover, slurm).value, config_files(config).value)
