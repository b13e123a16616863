import logging

import click

from nodefacts import options
from nodefacts.cluster import on_cluster
from nodefacts.master_client.connection import NoMaster, OffLimits
from nodefacts.master_client.queries import query
from nodefacts.options import MasterFlags
from nodefacts.render.explain import print_explanation
from nodefacts.render.terminal import show
from nodefacts_core.reports.explain import Explanation
from nodefacts_core.reports.explain import explain as explain_node
from nodefacts_proto.v1.query_pb2 import NodeRequest
from nodefacts_runtime.kube.nodes import read_named_node

log = logging.getLogger(__name__)


@click.command()
@options.node_argument()
@click.argument("key", default="")
@options.master
@options.output
def explain(node: str, key: str, master: MasterFlags, output: str) -> None:
    """Say where a node's labels come from, or why one is missing.

    \b
    nodefacts explain gpu-07
    nodefacts explain gpu-07 gpu.product
    nodefacts explain gpu-07 feature.node.kubernetes.io/pci-15b3.present
    """
    node, key = options.node_name(node.removeprefix("node/")), key.partition("=")[0]
    request = NodeRequest(node=node, key=key)
    try:
        view = query(lambda stub: stub.Explain, request, Explanation, master)
    except (NoMaster, OffLimits) as error:
        if master.address:
            raise
        alone = on_cluster(master.kubeconfig, lambda api: read_named_node(api, node))
        log.warning("%s", error)
        caveat = "no master answers, so only what the Node itself records is known"
        view = explain_node(alone, key, None, caveat)
    show(output, view, lambda: print_explanation(view, bool(key)))
