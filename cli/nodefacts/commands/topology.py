import logging
from dataclasses import replace
from pathlib import Path

import click

from nodefacts import options
from nodefacts.options import MasterFlags, option
from nodefacts.render.terminal import show
from nodefacts.render.topology import as_dot, print_tree
from nodefacts_core.base.errors import BadInput
from nodefacts_core.kube.syntax import is_subdomain
from nodefacts_core.reports.emit import CONSUMERS, Consumer, Gang, Network, emit_for
from nodefacts_core.reports.fabric import FabricView, fabric_view, faults_in
from nodefacts_core.reports.network import NetworkView
from nodefacts_master.policy.files import wiring_files
from nodefacts_runtime.reloading import config_files

log = logging.getLogger(__name__)

_NEED_A_CLUSTER = [name for name, consumer in CONSUMERS.items() if consumer.needs_cluster]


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
    type=click.Choice(list(CONSUMERS)),
    help="Print the network as that scheduler takes it.",
)
@option("--gang", metavar="NAME", help="For --emit podgroup: the name of the PodGroup.")
@option(
    "--pods", type=click.IntRange(1, 2**31 - 1), help="For --emit podgroup: how many pods it has."
)
@options.selector
@options.config
@options.master
@options.output_with("dot", help="How to print. dot is for Graphviz.")
def topology(
    ibnetdiscover: Path | None,
    slurm_topology: Path | None,
    keys: str | None,
    emit: str | None,
    gang: str | None,
    pods: int | None,
    output: str,
    selector: str,
    config: tuple[Path, ...],
    master: MasterFlags,
) -> None:
    """Draw the network, with its free GPUs and its faults.

    It reads the Nodes' labels, and asks a master only for cabling faults. Given a file, it needs
    no cluster, and takes the switches to ignore from --config. The exit status is 1 if it finds
    a fault in the file or in the cabling.

    \b
    nodefacts topology -o dot | dot -Tsvg > network.svg
    nodefacts topology --emit koordinator | kubectl apply -f -
    nodefacts topology --emit podgroup --gang train --pods 8
    nodefacts topology --ibnetdiscover fabric.txt
    """
    consumer = CONSUMERS[emit] if emit else None
    job = _gang_for(consumer, gang, pods)
    needs_cluster = keys or selector or (consumer and consumer.needs_cluster)
    if len([choice for choice in (ibnetdiscover, slurm_topology, needs_cluster) if choice]) > 1:
        raise BadInput(
            "give only one of --ibnetdiscover and --slurm-topology, and give neither with a flag "
            f"that needs a cluster: --keys, -l, and --emit {', '.join(_NEED_A_CLUSTER)}"
        )
    view: FabricView | NetworkView
    if ibnetdiscover or slurm_topology:
        wiring = wiring_files(None, ibnetdiscover, slurm_topology).value
        view = fabric_view(wiring, config_files(config).value)
        network, is_miswired = Network(view["tree"]), any(faults_in(view["tree"]))
    else:
        # Imported here, since a file needs neither gRPC nor aiohttp.
        from nodefacts.inputs.network import mark_node_faults, read_network

        use_object = not (consumer and consumer.defines_layers)
        network = read_network(keys, selector, master.kubeconfig, use_object)
        is_miswired = False if emit else mark_node_faults(network, master)
        view = NetworkView(layers=network.layers, tree=network.tree)
    if consumer:
        document, warnings = emit_for(consumer, replace(network, gang=job))
        if isinstance(document, str):
            print(document, end="")
        else:
            show("json" if output == "json" else "yaml", document, print)
        for warning in warnings:
            log.warning("%s %s", emit, warning)
        for fault in faults_in(network.tree):
            log.warning("%s", fault)
    elif output == "dot":
        print(as_dot(network.tree))
    else:
        show(output, view, lambda: print_tree(view))
    raise SystemExit(1 if is_miswired else 0)


def _gang_for(consumer: Consumer | None, name: str | None, size: int | None) -> Gang | None:
    if not (consumer and consumer.needs_gang):
        if name or size:
            raise BadInput("--gang and --pods are only for --emit podgroup; leave them out")
        return None
    if not (name and size):
        raise BadInput("a PodGroup is for one job; give its name in --gang, and its size in --pods")
    if not is_subdomain(name):
        raise BadInput(f"--gang {name!r} cannot be an object's name; use a-z, 0-9 and dashes")
    return Gang(name, size)
