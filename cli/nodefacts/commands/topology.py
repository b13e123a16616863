import logging
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nodefacts import options
from nodefacts.options import option
from nodefacts_core.base.errors import BadInput, Failure, quoted
from nodefacts_runtime.kube.target import Kubeconfig

if TYPE_CHECKING:
    from nodefacts_core.kube.objects import SchedulableNode
    from nodefacts_core.reports.fabric import FabricView
    from nodefacts_core.reports.network import NetworkView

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
    selector: str = "",
    config: tuple[Path, ...] = (),
    master: tuple[str, int] | None = None,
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
    from nodefacts.render.emit import print_emitted
    from nodefacts.render.terminal import show
    from nodefacts.render.topology import as_dot, print_tree
    from nodefacts_core.reports.fabric import faults_in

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
        view, nodes = _from_cluster(keys, selector, kubeconfig, use_object=emit != "koordinator")
        is_miswired = False if emit else _mark_faults(view, nodes, master, kubeconfig)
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
) -> "FabricView":
    from nodefacts_core.reports.fabric import fabric_view
    from nodefacts_master.policy.files import wiring_files
    from nodefacts_runtime.reloading import config_files

    return fabric_view(wiring_files(None, ibnetdiscover, slurm).value, config_files(config).value)


def _from_cluster(
    keys: str | None, selector: str, kubeconfig: Kubeconfig, use_object: bool
) -> tuple["NetworkView", list["SchedulableNode"]]:
    from nodefacts.event_loop import run
    from nodefacts.inputs.devices import read_devices
    from nodefacts_core.config.topology import KEY_SETS, parse_keys
    from nodefacts_core.kube.objects import Pod
    from nodefacts_core.kube.selectors import parse_selector_text
    from nodefacts_core.placement.layers import (
        domain_keys,
        parse_cluster_topology,
        with_domain_layer,
    )
    from nodefacts_core.reports.free_gpus import tree_with_free_gpus
    from nodefacts_core.reports.network import guess_layers, layers_for
    from nodefacts_placer.crds import CLUSTER_TOPOLOGIES
    from nodefacts_runtime.kube.client import connect
    from nodefacts_runtime.kube.cluster import get
    from nodefacts_runtime.kube.listing import UNFINISHED_PODS, all_nodes, each

    is_list = keys is not None and "/" in keys
    if keys and not is_list and keys not in KEY_SETS:
        raise BadInput(
            f"--keys is {keys!r}; give one of {', '.join(KEY_SETS)}, or label keys with a "
            "namespace, such as example.com/rack"
        )
    named = keys and parse_keys(keys.split(",") if is_list else keys, "--keys")
    chosen = parse_selector_text(selector)

    async def work() -> tuple["NetworkView", list["SchedulableNode"]]:
        async with connect(kubeconfig) as api:
            nodes = [node for node in await all_nodes(api) if chosen.matches(node.labels)]
            if selector and not nodes:
                raise Failure(f"no Node matches {quoted(selector)}; check the selector")
            pods = [pod async for pod in each(api, UNFINISHED_PODS, Pod)]
            dra = await read_devices(api)
            defined = None if named else await get(api, f"{CLUSTER_TOPOLOGIES}/default")
        layers = layers_for(named, nodes) if named else guess_layers(nodes)
        if defined and (use_object or not layers):
            layers = parse_cluster_topology(defined)
        # A list of keys is taken as it is, so that it can leave the NVLink domains out.
        if not is_list:
            present = domain_keys(nodes)
            layers = tuple(layer for layer in layers if present or not layer.is_nvlink)
            layers = with_domain_layer(layers, present)
        return {"layers": layers, "tree": tree_with_free_gpus(nodes, pods, dra, layers)}, nodes

    return run(work())


def _mark_faults(
    view: "NetworkView",
    nodes: list["SchedulableNode"],
    master: tuple[str, int] | None,
    kubeconfig: Kubeconfig,
) -> bool:
    """Returns whether some of these nodes is miswired. Their health is for `health` to judge."""
    from nodefacts.master_client.queries import cabling_faults_if_served
    from nodefacts_core.reports.network import health_faults, mark_faults

    faults, cabling = health_faults(nodes), cabling_faults_if_served(master, kubeconfig)
    for name, found in cabling.items():
        faults.setdefault(name, []).extend(found)
    mark_faults(view["tree"], faults)
    return any(node.name in cabling for node in nodes)
