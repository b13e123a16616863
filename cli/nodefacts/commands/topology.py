from pathlib import Path
from typing import TYPE_CHECKING

import click

from nodefacts import options
from nodefacts.options import option
from nodefacts_core.base.errors import BadInput, Failure

if TYPE_CHECKING:
    from nodefacts_core.reports.fabric import FabricView
    from nodefacts_core.reports.network import NetworkView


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
    type=click.Choice(["koordinator", "kueue"]),
    help="Print a ClusterNetworkTopology, or a Kueue Topology, that matches the labels.",
)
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
    kubeconfig: Path | None,
    output: str,
) -> None:
    """Draw the network, with the free GPUs in each part.

    It reads the Nodes' labels and needs no master. Given a file, it needs no cluster either.

    \b
    nodefacts topology -o dot | dot -Tsvg > network.svg
    nodefacts topology --emit koordinator | kubectl apply -f -
    nodefacts topology --ibnetdiscover fabric.txt
    """
    from nodefacts.render.terminal import show
    from nodefacts.render.topology import as_dot, print_tree
    from nodefacts_core.reports.network import cluster_network_topology, kueue_topology

    given = [choice for choice in (ibnetdiscover, slurm_topology, emit or keys) if choice]
    if len(given) > 1:
        raise BadInput(
            "give one of --ibnetdiscover and --slurm-topology, or else --emit and --keys, "
            "which need a cluster"
        )
    view: FabricView | NetworkView
    if ibnetdiscover or slurm_topology:
        view = _from_file(ibnetdiscover, slurm_topology)
    else:
        view = _from_cluster(keys, kubeconfig, use_object=emit != "koordinator")
        layers = view["layers"]
    if emit:
        if not layers:
            raise Failure(
                "no Node has a topology label; see docs/topology.md, or name yours with --keys"
            )
        manifest = (kueue_topology if emit == "kueue" else cluster_network_topology)(layers)
        show("json" if output == "json" else "yaml", manifest, print)
    elif output == "dot":
        print(as_dot(view["tree"]))
    else:
        show(output, view, lambda: print_tree(view))


def _from_file(ibnetdiscover: Path | None, slurm: Path | None) -> "FabricView":
    from nodefacts_core.reports.fabric import survey
    from nodefacts_master.policy.files import wiring_files

    return survey(wiring_files(None, ibnetdiscover, slurm).value)


def _from_cluster(keys: str | None, kubeconfig: Path | None, use_object: bool) -> "NetworkView":
    from nodefacts.event_loop import run
    from nodefacts_core.config.topology import parse_keys
    from nodefacts_core.kube.objects import Pod
    from nodefacts_core.kube.resources import GPU
    from nodefacts_core.placement.layers import parse_cluster_topology
    from nodefacts_core.reports.fit import usage_of
    from nodefacts_core.reports.network import guess_layers, layers_for, tree_of
    from nodefacts_placer.crds import CLUSTER_TOPOLOGIES
    from nodefacts_runtime.kube.client import connect
    from nodefacts_runtime.kube.cluster import get
    from nodefacts_runtime.kube.listing import UNFINISHED_PODS, all_nodes, each

    named = keys and parse_keys(keys.split(",") if "/" in keys else keys, "--keys")

    async def work() -> "NetworkView":
        async with connect(kubeconfig) as api:
            nodes = await all_nodes(api)
            used = usage_of([pod async for pod in each(api, UNFINISHED_PODS, Pod)])
            defined = None if named else await get(api, f"{CLUSTER_TOPOLOGIES}/default")
        layers = layers_for(named, nodes) if named else guess_layers(nodes)
        if defined and (use_object or not layers):
            layers = parse_cluster_topology(defined)
        tree = tree_of(nodes, {name: taken[GPU] for name, taken in used.items()}, layers)
        return {"layers": layers, "tree": tree}

    return run(work())
