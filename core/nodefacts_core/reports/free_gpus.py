"""The GPUs that a gang could take now, as the placer judges each node."""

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
from nodefacts_core.kube.resources import thousandths
from nodefacts_core.placement.layers import Layers
from nodefacts_core.placement.slots import sites_for, used_in
from nodefacts_core.reports.fit import offers_beside, usage_of
from nodefacts_core.reports.network import CARDS, DomainTree, tree_of


def tree_with_free_gpus(
    nodes: Sequence[SchedulableNode], pods: Sequence[Pod], dra: DraObjects, layers: Layers
) -> DomainTree:
    offers = offers_beside(pods, nodes, dra, CARDS)
    used = used_in(usage_of(pods), offers.taken)
    unavailable: Counter[str] = Counter()
    for card in CARDS:
        having = [node for node in offers.nodes if card in node.status.allocatable]
        for node, site in zip(
            having, sites_for([_asking_for(card)], having, used, ()), strict=True
        ):
            free = site.free[card] if site.slots else 0
            unavailable[node.name] += thousandths(node.status.allocatable[card]) - free
    return tree_of(offers.nodes, unavailable, layers)


def _asking_for(card: str) -> PodSpec:
    # A taint that is named after the resource keeps only other pods away. Clouds set it, and
    # the admission plugin ExtendedResourceToleration tolerates it for each pod that asks.
    return PodSpec(
        containers=(Container(resources=Resources(limits={card: "1"})),),
        tolerations=(Toleration(key=card, operator="Exists"),),
    )
