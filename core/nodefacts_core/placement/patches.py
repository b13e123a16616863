"""The changes that the placer makes to a pod, as patches."""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from nodefacts_core.kube.objects import NodeAffinity, Pod, SelectorExpression, SelectorTerm, Terms
from nodefacts_core.placement.gangs import JOB_NAME, PLANNED_NODE, SCHEDULING_GATE

Json = dict[str, Any]


def add_scheduling_gate(pod: Mapping[str, Any], schedulers: Collection[str]) -> list[Json]:
    """A JSON patch for a pod that is being created. It is empty unless the pod asks for us."""
    spec, gate = pod.get("spec") or {}, {"name": SCHEDULING_GATE}
    gates = spec.get("schedulingGates") or []
    asks = JOB_NAME in ((pod.get("metadata") or {}).get("labels") or {})
    # A scheduling gate beside nodeName is invalid, and another scheduler does its own placing.
    is_ours_to_place = not spec.get("nodeName") and spec.get("schedulerName") in schedulers
    if not (asks and is_ours_to_place) or gate in gates:
        return []
    return [{"op": "add", "path": "/spec/schedulingGates", "value": [*gates, gate]}]


def release(pod: Pod, node: str = "") -> Json:
    """Lifts our scheduling gate alone, and pins the pod to the node if one is given."""
    others = [
        {"name": gate.name} for gate in pod.spec.scheduling_gates if gate.name != SCHEDULING_GATE
    ]
    spec: Json = {"schedulingGates": others or None}
    if node:
        pin = SelectorExpression(key="metadata.name", operator="In", values=(node,))
        # The number of terms cannot change, and any one of them would let the pod go elsewhere.
        terms = tuple(
            msgspec.structs.replace(term, match_fields=(*term.match_fields, pin))
            for term in pod.spec.terms or (SelectorTerm(),)
        )
        affinity = NodeAffinity(required=Terms(node_selector_terms=terms))
        spec["affinity"] = {"nodeAffinity": msgspec.to_builtins(affinity)}
    return {"metadata": _guarded(pod, node), "spec": spec}


def status_patch(
    pod: Pod, reason: str, message: str, node: str = "", nominate: bool = False
) -> Json:
    """A patch of a gated pod's status: why it waits, and the node that is reserved for it."""
    condition = {"type": "PodScheduled", "status": "False", "reason": reason, "message": message}
    others = [c for c in pod.status.conditions if c.type != "PodScheduled"]
    status: Json = {"conditions": [*msgspec.to_builtins(others), condition]}
    # A nomination that is not ours is left alone.
    if pod.status.nominated_node_name in ("", pod.metadata.annotations.get(PLANNED_NODE)):
        status["nominatedNodeName"] = (nominate and node) or None
    return {"metadata": _guarded(pod, node), "status": status}


def has_condition(pod: Pod, reason: str, message: str | None = None) -> bool:
    """Says whether the pod shows this already and has no node reserved. None is any message."""
    shown = (c for c in pod.status.conditions if c.type == "PodScheduled" and c.reason == reason)
    reserved = PLANNED_NODE in pod.metadata.annotations
    return not reserved and any(message in (None, c.message) for c in shown)


def _guarded(pod: Pod, node: str) -> Json:
    meta = pod.metadata
    annotations = {PLANNED_NODE: node or None}
    return {"uid": meta.uid, "resourceVersion": meta.resource_version, "annotations": annotations}
