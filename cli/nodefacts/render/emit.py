"""The network for another scheduler on stdout, and the nodes that it would miss on stderr."""

import logging
from collections.abc import Iterable, Sequence
from typing import Any, cast

from nodefacts.render.terminal import show
from nodefacts_core.base.errors import Failure
from nodefacts_core.kube.objects import SchedulableNode
from nodefacts_core.placement.layers import DOMAIN_LAYER
from nodefacts_core.reports import emit
from nodefacts_core.reports.fabric import FabricView
from nodefacts_core.reports.network import NetworkView, cluster_network_topology, kueue_topology

log = logging.getLogger(__name__)


def print_emitted(
    consumer: str, view: FabricView | NetworkView, nodes: Sequence[SchedulableNode], output: str
) -> None:
    tree = view["tree"]
    layers = cast(NetworkView, view)["layers"] if "layers" in view else ()
    if not (layers or emit.placed_nodes(tree)):
        raise Failure(
            "no Node has a topology label; see docs/topology.md, or name yours with --keys"
        )
    layer = next((layer.name for layer in layers if layer.is_nvlink), DOMAIN_LAYER)
    manifest: dict[str, Any] | None = None
    warnings: Iterable[str] = emit.left_out(tree, emit.placed_nodes(tree), consumer)
    if consumer == "slurm-tree":
        print(emit.slurm_tree(tree), end="")
    elif consumer == "slurm-block":
        if not (domains := emit.nvlink_domains(tree, layer)):
            raise Failure("no node is in an NVLink domain, so there is no block; use slurm-tree")
        print(emit.slurm_blocks(domains), end="")
        warnings = emit.left_out(tree, set().union(*domains.values()), consumer)
    elif consumer == "volcano":
        manifest = emit.hyper_nodes(tree)
    else:
        warnings = emit.ignored_for_a_level(nodes, layers, consumer)
        if consumer == "koordinator":
            manifest = cluster_network_topology(layers)
        else:
            manifest = kueue_topology(layers, emit.LEVEL_CONSUMERS[consumer])
    if manifest:
        show("json" if output == "json" else "yaml", manifest, print)
    if consumer != "slurm-block":
        warnings = (*warnings, *emit.divided_domains(tree, layer, consumer))
    for warning in warnings:
        log.warning("%s", warning)
