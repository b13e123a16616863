"""Applying plans to Nodes in memory, as the API server applies a merge patch."""

from nodefacts_core.node.model import Condition, LabelledNode
from nodefacts_runtime.kube.patches import patches


def merged(old, changes):
    return {key: value for key, value in {**old, **changes}.items() if value is not None}


def conditions_in(body):
    return {
        one["type"]: None
        if "$patch" in one
        else Condition(one["status"], one["reason"], one["message"], one["lastTransitionTime"])
        for one in body.get("status", {}).get("conditions", ())
    }


def patched(node, *bodies):
    for body in bodies:
        node = LabelledNode(
            node.name,
            labels=merged(node.labels, body["metadata"].get("labels", {})),
            annotations=merged(node.annotations, body["metadata"].get("annotations", {})),
            taints=tuple(body.get("spec", {}).get("taints", node.taints)),
            capacity=merged(node.capacity, body.get("status", {}).get("capacity", {})),
            conditions=merged(node.conditions, conditions_in(body)),
        )
    return node


def applied(result):
    return patched(result.node, *(patch.body for patch in patches(result)))
