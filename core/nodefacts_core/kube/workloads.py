"""Nodes and workloads out of the files that people have, and out of the API's answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import msgspec

from nodefacts_core.base.errors import BadInput, did_you_mean, nearest, quoted
from nodefacts_core.kube.kinds import kind_named
from nodefacts_core.kube.objects import (
    REQUIRED,
    Meta,
    Pod,
    PodSpec,
    SchedulableNode,
    SelectorExpression,
    Toleration,
)
from nodefacts_core.kube.quantities import parse_quantity
from nodefacts_core.parsing.documents import parse_dump
from nodefacts_core.parsing.fields import as_list, as_mapping, as_struct, unpack_lists

T = TypeVar("T")

_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
# The DaemonSet controller adds a toleration of each to its pods.
_DAEMON_TAINTS = {
    **dict.fromkeys(("not-ready", "unreachable"), "NoExecute"),
    **dict.fromkeys(("disk-pressure", "memory-pressure", "pid-pressure"), "NoSchedule"),
    "unschedulable": "NoSchedule",
}


@dataclass(frozen=True, slots=True)
class Workload:
    kind: str
    metadata: Meta
    # The pod itself, or what the controller makes its pods from.
    pod: Pod
    replicas: int | None = None
    # Which of an object's pod templates this is, if it can have several.
    part: str = ""

    @property
    def title(self) -> str:
        return f"{self.kind.lower()}/{self.metadata.name}"

    @property
    def is_live_pod(self) -> bool:
        return self.kind == "Pod" and bool(self.metadata.uid)


def objects_in(data: bytes, name: str) -> list[dict[str, Any]]:
    """The objects of a file, with lists unpacked."""
    objects = list(unpack_lists(parse_dump(data, name), name))
    if not all(isinstance(found, dict) for found in objects):
        raise BadInput(f"{name} does not hold Kubernetes objects; use kubectl's -o yaml or json")
    return objects


def convert(value: Any, kind: type[T], where: str) -> T:
    return as_struct(_without_nulls(value), kind, where)


def _without_nulls(value: Any, in_map: bool = False) -> Any:
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    if not isinstance(value, dict):
        return value
    if in_map:
        return {key: "" if item is None else item for key, item in value.items()}
    return {
        key: _without_nulls(item, key in ("labels", "annotations", "nodeSelector"))
        for key, item in value.items()
        if item is not None and key not in ("managedFields", "images")
    }


class _SavedNode(SchedulableNode, frozen=True):
    kind: Literal["Node"] = "Node"


class _SavedNodes(msgspec.Struct):
    kind: Literal["List", "NodeList"]
    items: list[_SavedNode]


def plain_nodes(data: bytes) -> list[SchedulableNode]:
    """Quickly reads a list of Nodes alone, as kubectl prints it. Any other file gives none."""
    try:
        saved = msgspec.json.decode(data, type=_SavedNodes).items
    except (msgspec.MsgspecError, RecursionError, UnicodeError):
        return []
    return [SchedulableNode(metadata=n.metadata, spec=n.spec, status=n.status) for n in saved]


def nodes_among(objects: Sequence[dict[str, Any]], name: str) -> list[SchedulableNode]:
    nodes = [convert(one, SchedulableNode, name) for one in objects if one["kind"] in ("Node", "")]
    if not nodes:
        raise BadInput(f"{name} holds no Node; make it with `kubectl get nodes -o json`")
    return nodes


def workload_of(found: dict[str, Any], where: str) -> Workload | None:
    """An object that makes no pods gives None."""
    kind = str(found["kind"])
    meta = convert(found.get("metadata") or {}, Meta, f"{where}: metadata")
    where = f"{where}: {kind} {meta.name}"
    spec, layout = found, kind_named(kind)
    for step in layout.spec_path:
        spec = as_mapping(spec.get(step), f"{where}: {step}")
    template = found if kind == "Pod" else spec.get("template")
    if not isinstance(template, dict) or not isinstance(template.get("spec"), dict):
        return None
    pod = checked_pod(template, where)
    if kind == "DaemonSet":
        pod = msgspec.structs.replace(pod, spec=as_daemon(pod.spec))
    parallelism = spec.get("parallelism")
    if parallelism is None:
        parallelism = layout.default_parallelism
    sizes = (parallelism, spec.get("completions"), spec.get("replicas", layout.default_replicas))
    replicas = min((convert(size, int, where) for size in sizes if size is not None), default=None)
    return Workload(kind, meta, pod, replicas)


def checked_pod(template: dict[str, Any], where: str) -> Pod:
    _check_shape(template["spec"], where)
    pod = convert(template, Pod, where)
    _check_values(pod.spec, where)
    return pod


def as_daemon(spec: PodSpec) -> PodSpec:
    taints = _DAEMON_TAINTS | ({"network-unavailable": "NoSchedule"} if spec.host_network else {})
    added = (
        Toleration(key=f"node.kubernetes.io/{name}", operator="Exists", effect=effect)
        for name, effect in taints.items()
    )
    return msgspec.structs.replace(spec, tolerations=(*spec.tolerations, *added))


def _check_shape(spec: dict[str, Any], where: str) -> None:
    """A misspelt field would read as no constraint at all, and every node would match."""
    for key in spec:
        known = nearest(key, ("nodeSelector", "affinity", "tolerations"), cutoff=0.8)
        if known not in (None, key):
            raise BadInput(f"{where} has the unknown field {quoted(key)}; did you mean {known}?")
    kinds = ("nodeAffinity", "podAffinity", "podAntiAffinity")
    affinity = as_mapping(spec.get("affinity"), f"{where}: affinity", kinds)
    ways = (REQUIRED, REQUIRED.replace("required", "preferred"))
    node = as_mapping(affinity.get("nodeAffinity"), f"{where}: nodeAffinity", ways)
    required = as_mapping(node.get(REQUIRED), f"{where}: {REQUIRED}", ["nodeSelectorTerms"])
    for term in as_list(required.get("nodeSelectorTerms"), f"{where}: nodeSelectorTerms"):
        lists = as_mapping(term, f"{where}: a term", ["matchExpressions", "matchFields"])
        for field, items in lists.items():
            for item in as_list(items, f"{where}: {field}"):
                as_mapping(item, f"{where}: {field}", SelectorExpression.__struct_fields__)
    for item in as_list(spec.get("tolerations"), f"{where}: tolerations"):
        fields = (*Toleration.__struct_fields__, "tolerationSeconds")
        as_mapping(item, f"{where}: a toleration", fields)


def _check_values(spec: PodSpec, where: str) -> None:
    for term in spec.terms or ():
        for expression in (*term.match_expressions, *term.match_fields):
            if (operator := expression.operator) not in _OPERATORS:
                hint = did_you_mean(operator, _OPERATORS) or f"; use one of {', '.join(_OPERATORS)}"
                raise BadInput(f"{where}: there is no operator {quoted(operator)}{hint}")
    for container in (*spec.init_containers, *spec.containers):
        for name, text in (container.resources.limits | container.resources.requests).items():
            if parse_quantity(text) is None:
                raise BadInput(
                    f"{where}: {name} is {quoted(text)}; use a quantity such as 2 or 8Gi"
                )
