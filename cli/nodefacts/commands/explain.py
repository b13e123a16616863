import logging

import click

from nodefacts import options
from nodefacts.cluster import on_cluster
from nodefacts.master_client.connection import NoMaster
from nodefacts.master_client.queries import query
from nodefacts.render.explain import print_explanation
from nodefacts.render.terminal import show
from nodefacts_core.base.errors import BadInput
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.reports.explain import Explanation
from nodefacts_core.reports.explain import explain as explain_node
from nodefacts_proto.v1.query_pb2 import NodeRequest
from nodefacts_runtime.kube.client import Api
from nodefacts_runtime.kube.cluster import ApiError
from nodefacts_runtime.kube.nodes import read_node
from nodefacts_runtime.kube.target import Kubeconfig

log = logging.getLogger(__name__)


@click.command()
@click.argument("node")
@click.argument("key", default="")
@options.master
@options.kubeconfig
@options.output
def explain(
    node: str, key: str, master: tuple[str, int] | None, kubeconfig: Kubeconfig, output: str
) -> None:
    """Say where a node's labels come from, or why one is missing.

    \b
    nodefacts explain gpu-07
    nodefacts explain gpu-07 gpu.product
    nodefacts explain gpu-07 feature.node.kubernetes.io/pci-15b3.present
    """
    node, key = options.node_name(node.removeprefix("node/")), key.partition("=")[0]
    request = NodeRequest(node=node, key=key)
    try:
        view = query(lambda stub: stub.Explain, request, Explanation, master, kubeconfig)
    except NoMaster as error:
        if master:
            raise
        log.warning("%s", error)
        view = _from_the_node_alone(node, key, kubeconfig)
    show(output, view, lambda: print_explanation(view, bool(key)))


def _from_the_node_alone(name: str, key: str, kubeconfig: Kubeconfig) -> Explanation:
    async def read(api: Api) -> LabelledNode:
        try:
            return await read_node(api, name)
        except ApiError as error:
            if error.status == 404:
                raise BadInput(f"there is no node {name!r}; see `kubectl get nodes`") from None
            raise

    caveat = "no master answers, so only what the Node itself records is known"
    return explain_node(on_cluster(kubeconfig, read), key, None, caveat)
