"""Whether a pod may run on a node, by the scheduler's rules for labels and taints."""

import re
from collections.abc import Iterator, Mapping
from typing import Protocol

from nodefacts_core.kube.objects import (
    PodSpec,
    SchedulableNode,
    SelectorExpression,
    SelectorTerm,
    Taint,
    Terms,
    Toleration,
)
from nodefacts_core.kube.selectors import holds, satisfies
from nodefacts_core.kube.syntax import QUARANTINE_TAINT, STATUS_TAINT_NS, is_value

CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")
COMPARISONS = ("Gt", "Lt")
# Unlike a node affinity, a toleration compares no number with a plus sign or a leading zero.
_DECIMAL = re.compile(r"0|-?[1-9][0-9]*")


class Labelled(Protocol):
    """A Node, in any of its forms."""

    @property
    def name(self) -> str: ...

    @property
    def labels(self) -> Mapping[str, str]: ...


def obstacle(spec: PodSpec, node: SchedulableNode) -> str | None:
    """The first thing that keeps the pod off the node."""
    return label_obstacle(spec, node) or taint_obstacle(spec, node)


def label_obstacle(spec: PodSpec, node: Labelled) -> str | None:
    for key, value in spec.node_selector.items():
        if node.labels.get(key) != value:
            return f"nodeSelector {key}={value}"
    return terms_obstacle(spec.affinity.node_affinity.required, node)


def terms_obstacle(required: Terms | None, node: Labelled) -> str | None:
    if required is None:
        return None
    failures = []
    for term in required.node_selector_terms:
        if (failure := _term_failure(term, node)) is None:
            return None
        failures.append(failure)
    if len(failures) > 1:
        failures = [f"term {number}: {failure}" for number, failure in enumerate(failures, 1)]
    return f"affinity {'; '.join(failures) or 'with no terms'}"


def taint_obstacle(spec: PodSpec, node: SchedulableNode) -> str | None:
    if node.spec.unschedulable and not tolerates(spec, CORDON):
        return "cordoned"
    for taint in node.spec.taints:
        if taint.effect != "PreferNoSchedule" and not tolerates(spec, taint):
            return f"taint {taint}"
    return None


def tolerates(spec: PodSpec, taint: Taint) -> bool:
    return any(_covers(toleration, taint) for toleration in spec.tolerations)


def expressions(spec: PodSpec) -> Iterator[SelectorExpression]:
    """Everything that the pod demands of labels, with its nodeSelector as `In`."""
    for key, value in spec.node_selector.items():
        yield SelectorExpression(key=key, operator="In", values=(value,))
    for term in spec.terms or ():
        yield from term.match_expressions


def _term_failure(term: SelectorTerm, node: Labelled) -> str | None:
    if not (term.match_expressions or term.match_fields):
        return "that is empty"
    for expression in term.match_expressions:
        # The scheduler cannot compile a term with an illegal value, even under NotIn.
        if not (holds(expression, node.labels) and all(map(is_value, expression.values))):
            return str(expression)
    for expression in term.match_fields:
        if not holds(expression, {"metadata.name": node.name}):
            return str(expression)
    return None


def _covers(toleration: Toleration, taint: Taint) -> bool:
    if toleration.effect not in ("", taint.effect) or toleration.key not in ("", taint.key):
        return False
    if toleration.operator == "Exists":
        return True
    if toleration.operator in COMPARISONS:
        are_numbers = all(map(_DECIMAL.fullmatch, (taint.value, toleration.value)))
        return are_numbers and satisfies(taint.value, toleration.operator, [toleration.value])
    return toleration.operator in ("", "Equal") and toleration.value == taint.value


def not_modelled(spec: PodSpec, are_claims_known: bool, is_room_known: bool) -> list[str]:
    """Lists what else the scheduler will weigh for this pod."""
    claims = "the CEL selectors of claims and classes" if are_claims_known else "resource claims"
    affinity, spread = spec.affinity, spec.topology_spread_constraints
    has_host_ports = any(port.host_port for one in spec.containers for port in one.ports)
    found = {
        "inter-pod affinity": affinity.pod_affinity.required or affinity.pod_anti_affinity.required,
        "spread constraints": any(one.when_unsatisfiable == "DoNotSchedule" for one in spread),
        "host ports": has_host_ports and not is_room_known,
        "volume topology": any(v.persistent_volume_claim or v.ephemeral for v in spec.volumes),
        claims: spec.resource_claims,
    }
    return [name for name, used in found.items() if used]


# A node has such a taint only while it is ill, worked on, starting or going.
_PASSING_TAINTS = (
    *("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "karpenter.sh/"),
    *("ToBeDeletedByClusterAutoscaler", QUARANTINE_TAINT, STATUS_TAINT_NS),
)


def lasting_taints(node: SchedulableNode) -> list[Taint]:
    """Lists the taints that reserve a node for some pods."""
    barring = (taint for taint in node.spec.taints if taint.effect != "PreferNoSchedule")
    return [taint for taint in barring if not taint.key.startswith(_PASSING_TAINTS)]
