"""Which nodes a workload can run on, what stops the others, and the traps that it has met."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import TypedDict

from nodefacts_core.base.errors import did_you_mean
from nodefacts_core.base.text import count, integer, some
from nodefacts_core.kube.admission import managed_service, with_resource_tolerations
from nodefacts_core.kube.constraints import (
    COMPARISONS,
    expressions,
    label_obstacle,
    not_modelled,
    obstacle,
    tolerates,
)
from nodefacts_core.kube.dra import NO_DRA, DraObjects
from nodefacts_core.kube.objects import Pod, PodSpec, SchedulableNode, SelectorExpression
from nodefacts_core.kube.resources import requests_of, thousandths
from nodefacts_core.kube.syntax import NAME_RULE, is_value
from nodefacts_core.kube.workloads import Workload
from nodefacts_core.reports.claims import claims_of, devices_of


@dataclass(frozen=True, slots=True)
class Trap:
    code: str
    message: str


class Stopped(TypedDict):
    reason: str
    nodes: list[str]


class WhyView(TypedDict):
    workload: str
    # Which of the object's pod templates, for a kind that can have several.
    part: str
    namespace: str
    runsOn: str
    nodes: int
    matching: list[str]
    stopped: list[Stopped]
    traps: list[Trap]
    notEvaluated: list[str]


class SkippedObject(TypedDict):
    object: str
    # False if its kind is known to make no pods.
    mayMakePods: bool


class WhyViews(TypedDict):
    workloads: list[WhyView]
    skipped: list[SkippedObject]


def why(workload: Workload, nodes: Sequence[SchedulableNode], dra: DraObjects = NO_DRA) -> WhyView:
    # On a pod that exists, nodeName is the scheduler's answer. In a manifest it is a demand.
    is_live = workload.kind == "Pod" and bool(workload.metadata.uid)
    spec = workload.pod.spec
    traps: list[Trap] = []
    if not is_live:
        spec, traps = _as_admitted(spec, nodes)
    claims = claims_of(workload, dra)
    matching: list[SchedulableNode] = []
    stopped: dict[str, list[str]] = {}
    for node in sorted(nodes, key=lambda node: node.name):
        if spec.node_name not in ("", node.name) and not is_live:
            stopped.setdefault(f"nodeName {spec.node_name}", []).append(node.name)
        elif reason := obstacle(spec, node) or claims.obstacle(node):
            stopped.setdefault(reason, []).append(node.name)
        else:
            matching.append(node)
    traps += [trap for one in expressions(spec) for trap in _label_traps(one, nodes, matching)]
    if is_live and spec.node_name:
        traps += _left_behind(spec, nodes, matching)
    traps += _other_traps(workload.pod, matching, dra)
    return {
        "workload": workload.title,
        "part": workload.part,
        "namespace": workload.metadata.namespace,
        "runsOn": spec.node_name if is_live else "",
        "nodes": len(nodes),
        "matching": [node.name for node in matching],
        "stopped": [
            {"reason": reason, "nodes": stopped[reason]}
            for reason in sorted(stopped, key=lambda reason: -len(stopped[reason]))
        ],
        "traps": list(dict.fromkeys(traps)),
        "notEvaluated": not_modelled(spec, claims.is_known),
    }


def _as_admitted(spec: PodSpec, nodes: Sequence[SchedulableNode]) -> tuple[PodSpec, list[Trap]]:
    """Adds the tolerations that a managed cluster adds, and a trap where they matter."""
    admitted = with_resource_tolerations(spec)
    taints = {
        str(taint)
        for node in nodes
        for taint in node.spec.taints
        if tolerates(admitted, taint) and not tolerates(spec, taint)
        if not label_obstacle(spec, node)
    }
    if not taints:
        return spec, []
    adds = (
        f"The manifest does not tolerate the taint {some(sorted(taints))}. The admission plugin "
        "ExtendedResourceToleration (GKE, EKS, AKS) adds this toleration to pods that ask for "
        "the resource."
    )
    if service := managed_service(nodes):
        message = f"{adds} These nodes are {service}'s, so it is counted as added."
        return admitted, [Trap("tolerated-at-admission", message)]
    message = (
        f"{adds} If this cluster has it, that taint stops nothing; if not, add the toleration."
    )
    return spec, [Trap("tolerated-at-admission", message)]


def _label_traps(
    expression: SelectorExpression,
    nodes: Sequence[SchedulableNode],
    matching: Sequence[SchedulableNode],
) -> Iterator[Trap]:
    key, operator = expression.key, expression.operator
    values = Counter(node.labels[key] for node in nodes if key in node.labels)
    if not values and operator != "DoesNotExist":
        hint = did_you_mean(key, {name for node in nodes for name in node.labels})
        yield Trap("unknown-key", f"No node has the label {key}{hint or '.'}")
    if operator in COMPARISONS:
        yield from _number_traps(expression, values)
    elif illegal := [value for value in expression.values if not is_value(value)]:
        message = f"{illegal[0]!r} cannot be a label's value ({NAME_RULE})."
        yield Trap("illegal-value", f"{message} `nodefacts sanitize` shows what a name becomes.")
    if operator in ("In", "NotIn") and values:
        yield from _near_misses(expression, values)
    if operator == "NotIn" and (bare := [n.name for n in matching if key not in n.labels]):
        yield Trap(
            "notin-admits-unlabelled",
            f"{expression} also admits nodes without that label: {some(bare)}. "
            "To leave them out, add an Exists expression for the key.",
        )


def _near_misses(expression: SelectorExpression, values: Counter[str]) -> Iterator[Trap]:
    others = [value for value, _ in values.most_common() if value not in expression.values]
    in_cluster = some([f"{v} ({count(n, 'node')})" for v, n in values.most_common()], 6)
    for wanted in expression.values:
        if wanted in values:
            if kin := [v for v in others if v.startswith((f"{wanted}-SHARED", f"{wanted}-MIG-"))]:
                yield Trap(
                    "near-miss",
                    f"{expression.key}={wanted} does not cover the same GPU when it is shared or "
                    f"split by MIG: {some(kin)}.",
                )
            continue
        missing = f"No node has {expression.key}={wanted}."
        if near := [value for value in others if _is_near(wanted, value)]:
            message = f"{missing} Did you mean {some(near)}? In the cluster: {in_cluster}."
            yield Trap("near-miss", message)
        elif expression.operator == "In" and len(others) == len(values):
            yield Trap("no-such-value", f"{missing} In the cluster: {in_cluster}.")


def _is_near(wanted: str, value: str) -> bool:
    a, b = ("".join(filter(str.isalnum, text.lower())) for text in (wanted, value))
    if a == b:
        return True
    # One digit turns a number, or an A100, into something else altogether.
    if a.isdigit() or min(len(a), len(b)) < 2:
        return False
    same_digits = list(filter(str.isdigit, a)) == list(filter(str.isdigit, b))
    return a in b or b in a or (same_digits and SequenceMatcher(None, a, b).ratio() > 0.9)


def _number_traps(expression: SelectorExpression, values: Counter[str]) -> Iterator[Trap]:
    needs = f"{expression} compares whole numbers"
    advice = " Compare the .major or .minor label instead." if "version" in expression.key else ""
    bounds = expression.values
    if len(bounds) != 1 or integer(*bounds) is None or not is_value(*bounds):
        message = f"{needs}, so it needs one value of digits alone and now matches no node."
        yield Trap("not-an-integer", message + advice)
    if texts := sorted(value for value in values if integer(value) is None):
        message = f"{needs}, so it never matches the nodes that have {some(texts)}."
        yield Trap("not-an-integer", message + advice)


def _left_behind(
    spec: PodSpec, nodes: Sequence[SchedulableNode], matching: Sequence[SchedulableNode]
) -> Iterator[Trap]:
    home = next((node for node in nodes if node.name == spec.node_name), None)
    if reason := obstacle(spec, home) if home else "it is gone":
        after = "stay Pending" if not matching else "have to go to another node"
        stays = "Labels are checked only when a pod is placed, so it stays, but a"
        start = stays if home and label_obstacle(spec, home) else "A"
        yield Trap(
            "node-no-longer-matches",
            f"The pod's node {spec.node_name} no longer matches ({reason}). "
            f"{start} replacement would {after}.",
        )


def _other_traps(pod: Pod, matching: Sequence[SchedulableNode], dra: DraObjects) -> Iterator[Trap]:
    spec = pod.spec
    for resource, amount in requests_of(spec).items():
        offers = (thousandths(node.status.allocatable.get(resource, "0")) for node in matching)
        if matching and max(offers) < amount and not _is_served_by_dra(resource, matching, dra):
            advice = " Is its device plugin running there?" if "/" in resource else ""
            message = f"No matching node has as much {resource} as the pod asks for.{advice}"
            yield Trap("resource-not-offered", message)
    if gates := [gate.name for gate in spec.scheduling_gates]:
        message = f"The scheduler ignores the pod while it has the gate {some(gates)}."
        said = (c.message for c in pod.status.conditions if c.type == "PodScheduled" and c.message)
        yield Trap("gated", " Its condition says: ".join((message, *said)))


def _is_served_by_dra(resource: str, nodes: Sequence[SchedulableNode], dra: DraObjects) -> bool:
    classes = (one for one in dra.classes if one.spec.extended_resource_name == resource)
    return any(any(devices_of(one, node, dra)) for one in classes for node in nodes)
