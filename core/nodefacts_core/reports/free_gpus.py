"""The GPUs that a pod could take now, as the placer judges each node."""

from collections import Counter
from collections.abc import Sequence

from nodefacts_core.kube.dra import DraObjects
from nodefacts_core.kube.objects import (
    Container,
    Pod,
    PodSpec,
    Resources,
    SchedulableNode,
    Toleration,
)
from nodefacts_core.placement.layers import Layers
from nodefacts_core.placement.slots import Usage, sites_for, used_in
from nodefacts_core.placement.usage import offers_beside, usage_of
from nodefacts_core.reports.network import CARDS, DomainTree, tree_of


def tree_with_free_gpus(
    nodes: Sequence[SchedulableNode], pods: Sequence[Pod] | None, dra: DraObjects, layers: Layers
) -> DomainTree:
    """Without the pods, what is free is not known."""
    offers = offers_beside(pods or (), nodes, dra, CARDS)
    if pods is None:
        return tree_of(offers.nodes, None, layers)
    used = used_in(usage_of(pods), offers.taken)
    free: Counter[str] = Counter()
    for card in CARDS:
        having = [node for node in offers.nodes if card in node.status.allocatable]
        free += free_by_node(card, having, used)
    return tree_of(offers.nodes, free, layers)


def free_by_node(
    resource: str, nodes: Sequence[SchedulableNode], used: Usage, tolerated: Sequence[str] = ()
) -> Counter[str]:
    """Gives thousandths. `tolerated` has the keys of taints."""
    # A taint that is named after the resource keeps only other pods away. Clouds set it, and
    # the admission plugin ExtendedResourceToleration tolerates it for each pod that asks.
    asking = PodSpec(
        containers=(Container(resources=Resources(limits={resource: "1"})),),
        tolerations=tuple(Toleration(key=key, operator="Exists") for key in (resource, *tolerated)),
    )
    sites = sites_for([asking], nodes, used, ())
    return Counter({site.name: site.free[resource] for site in sites if site.slots})
