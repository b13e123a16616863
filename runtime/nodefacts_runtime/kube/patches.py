"""The patches that carry out a plan, and the form in which each is sent."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from nodefacts_core.node.model import LabelledNode, taint_key
from nodefacts_core.node.outputs import Kind, taint_json
from nodefacts_core.node.ownership import CONDITIONS, HISTORY, LISTS, OURS
from nodefacts_core.node.room import Changes, fitted
from nodefacts_core.planning.plan import Plan
from nodefacts_runtime.kube.cluster import JsonPatch, MergeOrJsonPatch, StrategicMerge

# The lists of what is in a Node's status.
_STATUS_LISTS = (OURS + LISTS[Kind.RESOURCE], CONDITIONS)


@dataclass(frozen=True, slots=True)
class Patch:
    """A merge patch of a Node, or of its status."""

    body: dict[str, Any]
    # Set if the patch may also go to a later version with this Node's labels and annotations.
    read_from: LabelledNode | None = field(default=None, compare=False, repr=False)

    @property
    def status(self) -> bool:
        return "status" in self.body


def patches(plan: Plan) -> list[Patch]:
    """One patch does, unless taints and the status both change: no endpoint takes both."""
    if not plan:
        return []
    node = plan.node
    changes: dict[Kind, Changes] = {kind: {} for kind in Kind}
    for key, value in plan.changes.items():
        changes[key.kind][key.name] = value
    annotations = fitted({**changes[Kind.ANNOTATION], **plan.records}, node.annotations)
    if not (plan.changes or annotations):
        return []
    status = _status(plan, changes[Kind.RESOURCE], changes[Kind.CONDITION])
    if not changes[Kind.TAINT]:
        # Records are written only to the version that they were read from. They are replaced
        # whole, so an old view would drop a key from them, and nothing would ever remove it.
        # The history is exempt: only we write it, and nothing is decided by it.
        checks_version = plan.needs_version_check or bool(plan.records.keys() - {HISTORY})
        body = _metadata(node, changes[Kind.LABEL], annotations, checks_version)
        if status:
            return [Patch(body | {"status": status})]
        return [Patch(body, read_from=node if checks_version and not plan.removes else None)]
    later = []
    if status:
        # Each list is written together with what it lists, so a crash in between loses nothing.
        listed = {name: annotations.pop(name) for name in _STATUS_LISTS if name in annotations}
        later.append(Patch(_metadata(node, {}, listed, checks_version=False) | {"status": status}))
    # The list is replaced whole, so this must fail if another owner has changed it.
    body = _metadata(node, changes[Kind.LABEL], annotations, checks_version=True)
    return [Patch(body | {"spec": {"taints": _taints(node, changes[Kind.TAINT])}}), *later]


def _metadata(
    node: LabelledNode, labels: Changes, annotations: Changes, checks_version: bool
) -> dict[str, Any]:
    # The UID makes the patch fail on a Node that was recreated, which may be another machine.
    guard = {"uid": node.uid} | ({"resourceVersion": node.version} if checks_version else {})
    parts = {"labels": labels, "annotations": annotations}
    return {"metadata": guard | {part: body for part, body in parts.items() if body}}


def _status(plan: Plan, resources: Changes, conditions: Changes) -> dict[str, Any]:
    # The kubelet copies a new resource to allocatable, but not always a change or a removal.
    status: dict[str, Any] = {"capacity": resources, "allocatable": resources}
    status["conditions"] = [
        plan.conditions[name].as_json(name) if value else {"type": name, "$patch": "delete"}
        for name, value in conditions.items()
    ]
    return {part: body for part, body in status.items() if body}


def _taints(node: LabelledNode, changes: Changes) -> list[Mapping[str, Any]]:
    kept = [taint for taint in node.taints if taint_key(taint) not in changes]
    return kept + [taint_json(key, value) for key, value in changes.items() if value is not None]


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
