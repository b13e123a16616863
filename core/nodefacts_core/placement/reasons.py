"""The reason in a gated pod's condition, which is all that node autoscalers go by.

Karpenter and cluster-autoscaler add nodes for any pod whose reason is `Unschedulable`. They look
at neither its scheduling gates nor its gang, so a node that they add can be in any domain.
"""

from collections.abc import Collection, Sequence

from nodefacts_core.kube.objects import Pod, PodSpec, SelectorTerm
from nodefacts_core.placement.layers import Layer, Layers
from nodefacts_core.placement.plans import NoRoom

# kubectl shows the first as it is, and any other reason as Pending.
GATED, UNSCHEDULABLE, NO_DOMAIN = "SchedulingGated", "Unschedulable", "NoDomainHasRoom"


def no_room_reason(result: NoRoom, must: Collection[int], layers: Layers) -> str:
    """The reason is `Unschedulable` only if the gang can use any new node that suits its pods."""
    if not (must and result.gathered):
        return UNSCHEDULABLE
    if max(must) > len(layers):
        # The gang must share one node, and autoscalers size a node for each pod alone.
        return NO_DOMAIN
    is_pinned = _select_one_domain(result.gathered, layers[max(must) - 1])
    return UNSCHEDULABLE if is_pinned else NO_DOMAIN


def reason_for(pod: Pod, gang_reason: str) -> str:
    """No node can help a pod that someone else's scheduling gate holds too."""
    return GATED if len(pod.spec.scheduling_gates) > 1 else gang_reason


def _select_one_domain(pods: Sequence[Pod], layer: Layer) -> bool:
    for key in layer.keys:
        values = {_only_value(pod.spec, key) for pod in pods}
        if len(values) == 1 and all(values):
            return True
    return False


def _only_value(spec: PodSpec, key: str) -> str:
    """Returns the value of a label that a pod accepts, if it accepts only one."""
    if key in spec.node_selector:
        return spec.node_selector[key]
    values = {_only_value_in(term, key) for term in spec.terms or ()}
    return values.pop() if len(values) == 1 else ""


def _only_value_in(term: SelectorTerm, key: str) -> str:
    for expression in term.match_expressions:
        if (expression.key, expression.operator, len(expression.values)) == (key, "In", 1):
            return expression.values[0]
    return ""
