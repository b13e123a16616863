"""The form in which a patch of a Node is sent."""

from typing import Any

from nodefacts_core.node.model import LabelledNode
from nodefacts_core.planning.plan import Patch
from nodefacts_runtime.kube.cluster import JsonPatch, MergeOrJsonPatch, StrategicMerge


def body_of(patch: Patch) -> dict[str, Any]:
    # A JSON Patch cannot add to a map that does not exist.
    if patch.read_from and patch.read_from.labels and patch.read_from.annotations:
        return MergeOrJsonPatch(patch.body, _operations(patch.body["metadata"], patch.read_from))
    # A strategic merge changes single conditions, and not the whole list. For all else it means the
    # same as a JSON merge, and costs the API server less.
    return StrategicMerge(patch.body)


def _operations(changes: dict[str, Any], node: LabelledNode) -> JsonPatch:
    """Tests stand in for the resourceVersion, which each status update of a kubelet changes."""
    operations = JsonPatch([{"op": "test", "path": "/metadata/uid", "value": node.uid}])
    for part, before in (("labels", node.labels), ("annotations", node.annotations)):
        merged = {**before, **changes.get(part, {})}
        after = {key: value for key, value in merged.items() if value is not None}
        operations.append({"op": "test", "path": f"/metadata/{part}", "value": dict(before)})
        operations.append({"op": "replace", "path": f"/metadata/{part}", "value": after})
    return operations
