"""A cluster's network, as its Nodes' labels and its master show it."""

import logging
from typing import Any

from nodefacts.cluster import on_cluster
from nodefacts.inputs.use import read_use
from nodefacts.master_client.queries import cabling_faults_if_served
from nodefacts.options import MasterFlags
from nodefacts_core.base.errors import BadInput, Failure, quoted
from nodefacts_core.config.topology import KEY_SETS, parse_keys
from nodefacts_core.kube.selectors import parse_selector_text
from nodefacts_core.placement.layers import domain_keys, parse_cluster_topology, with_domain_layer
from nodefacts_core.reports.emit import Network
from nodefacts_core.reports.free_gpus import tree_with_free_gpus
from nodefacts_core.reports.network import guess_layers, health_faults, layers_for, mark_faults
from nodefacts_placer.crds import CLUSTER_TOPOLOGIES
from nodefacts_runtime.kube.client import Api
from nodefacts_runtime.kube.cluster import ApiError, get
from nodefacts_runtime.kube.listing import all_nodes
from nodefacts_runtime.kube.target import Kubeconfig

log = logging.getLogger(__name__)


def read_network(
    keys: str | None, selector: str, kubeconfig: Kubeconfig, use_object: bool
) -> Network:
    """Without `use_object`, the ClusterNetworkTopology gives layers only if no known key does."""
    is_list = keys is not None and "/" in keys
    if keys and not is_list and keys not in KEY_SETS:
        raise BadInput(
            f"--keys is {keys!r}; give one of {', '.join(KEY_SETS)}, or label keys with a "
            "namespace, such as example.com/rack"
        )
    named = keys and parse_keys(keys.split(",") if is_list else keys, "--keys")
    chosen = parse_selector_text(selector)

    async def work(api: Api) -> Network:
        nodes = [node for node in await all_nodes(api) if chosen.matches(node.labels)]
        if selector and not nodes:
            raise Failure(f"no Node matches {quoted(selector)}; check the selector")
        pods, dra = await read_use(api)
        defined = None if named else await _defined_layers(api)
        layers = layers_for(named, nodes) if named else guess_layers(nodes)
        if defined and (use_object or not layers):
            layers = parse_cluster_topology(defined)
        # A list of keys is taken as it is, so that it can leave the NVLink domains out.
        if not is_list:
            present = domain_keys(nodes)
            layers = tuple(layer for layer in layers if present or not layer.is_nvlink)
            layers = with_domain_layer(layers, present)
        return Network(tree_with_free_gpus(nodes, pods, dra, layers), layers, nodes)

    return on_cluster(kubeconfig, work)


async def _defined_layers(api: Api) -> Any:
    try:
        return await get(api, f"{CLUSTER_TOPOLOGIES}/default")
    except ApiError as error:
        if error.status != 403:
            raise
        log.warning("the layers are those that the Nodes' labels suggest, since %s", error)
        return None


def mark_node_faults(network: Network, master: MasterFlags) -> bool:
    """Returns whether some of these nodes is miswired. Their health is for `health` to judge."""
    faults, cabling = health_faults(network.nodes), cabling_faults_if_served(master)
    for name, found in cabling.items():
        faults.setdefault(name, []).extend(found)
    mark_faults(network.tree, faults)
    return any(node.name in cabling for node in network.nodes)
