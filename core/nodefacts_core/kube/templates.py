"""Finding the pod templates in an object of any kind, by their shape."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nodefacts_core.kube.kinds import KINDS, PODLESS
from nodefacts_core.kube.objects import Meta
from nodefacts_core.kube.workloads import Workload, checked_pod, convert, workload_of

_AFFINITIES = {"nodeAffinity", "podAffinity", "podAntiAffinity"}
# No pod template is under these fields, though some have fields of the same names.
_LEAVES = frozenset(
    {
        *("metadata", "status", "containers", "initContainers", "volumes", "resources"),
        *("affinity", "nodeSelector", "tolerations", "volumeClaimTemplates"),
    }
)
# KServe makes a pod for each of these, even if it sets none of a pod's fields.
_COMPONENTS = ("predictor", "transformer", "explainer")


@dataclass(frozen=True, slots=True)
class _Found:
    path: tuple[str, ...]
    spec: dict[str, Any]
    # False if the kind has a pod's fields among its own, with no list of containers.
    is_whole: bool


def workloads_of(found: dict[str, Any], where: str) -> list[Workload]:
    """One for each pod template. A kind can make pods and still show none."""
    kind = str(found["kind"])
    if kind in KINDS and (workload := workload_of(found, where)):
        return [workload]
    # Knative's Service has a template, unlike the core kind of that name.
    if kind in PODLESS and "knative" not in str(found.get("apiVersion")):
        return []
    meta = convert(found.get("metadata") or {}, Meta, f"{where}: metadata")
    specs = list(_search(found, (), {})) if kind else []
    if any(one.is_whole for one in specs):
        # Beside whole templates, fields that only size something describe a sidecar.
        specs = [one for one in specs if one.is_whole or _narrows_nodes(one.spec)]
    workloads = []
    for one in specs:
        part = ".".join(step for step in one.path if step not in ("spec", "template"))
        pod = checked_pod({"spec": one.spec}, f"{where}: {kind} {meta.name} {part}".rstrip())
        workloads.append(Workload(kind, meta, pod, part=part))
    if not workloads and (workload := workload_of(found, where)):
        return [workload]
    return workloads


def _search(value: object, path: tuple[str, ...], outer: dict[str, Any]) -> Iterator[_Found]:
    """`outer` has the constraints of the levels above, which hold unless a level has its own."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _search(item, (*path, _name_of(item) or str(index)), outer)
    if not isinstance(value, dict):
        return
    own = _constraints(value)
    below = [
        one
        for key, child in value.items()
        if key not in _LEAVES
        for one in _search(child, (*path, key), outer | own)
    ]
    if isinstance(value.get("containers"), list):
        yield _Found(path, outer | value, is_whole=True)
    elif containers := _own_container(value):
        yield _Found(path, outer | own | {"containers": containers}, is_whole=False)
    elif not below and (own or (path and path[-1] in _COMPONENTS)):
        yield _Found(path, outer | own, is_whole=False)
    yield from below


def _name_of(item: object) -> str:
    match item:
        case {"name": str(name)} | {"groupName": str(name)}:
            return name
        case _:
            return ""


def _constraints(fields: dict[str, Any]) -> dict[str, Any]:
    """Those of the fields that have the name and the shape of a pod's."""
    found: dict[str, Any] = {}
    selector, affinity = fields.get("nodeSelector"), fields.get("affinity")
    if isinstance(selector, dict) and all(isinstance(text, str) for text in selector.values()):
        found["nodeSelector"] = selector
    if isinstance(affinity, dict) and affinity.keys() & _AFFINITIES:
        found["affinity"] = affinity
    for key in ("tolerations", "resourceClaims"):
        if isinstance(fields.get(key), list):
            found[key] = fields[key]
    return {key: value for key, value in found.items() if value}


def _own_container(fields: dict[str, Any]) -> list[dict[str, Any]]:
    # Kubeflow's TrainJob has the second name.
    for key in ("resources", "resourcesPerNode"):
        if _resource_names(fields.get(key)) - {"storage"}:
            return [{"resources": fields[key]}]
    return []


def _resource_names(resources: object) -> set[str]:
    if not isinstance(resources, dict):
        return set()
    amounts = (resources.get("requests"), resources.get("limits"))
    return {name for one in amounts if isinstance(one, dict) for name in one}


def _narrows_nodes(spec: dict[str, Any]) -> bool:
    asked = (_resource_names(one["resources"]) for one in spec.get("containers", ()))
    return bool(_constraints(spec)) or any("/" in name for names in asked for name in names)
