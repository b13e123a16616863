"""Finding the pod templates in an object of any kind, by their shape."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nodefacts_core.base.errors import BadInput
from nodefacts_core.kube.kinds import KINDS, PODLESS
from nodefacts_core.kube.objects import Meta
from nodefacts_core.kube.resources import GPU
from nodefacts_core.kube.workloads import Workload, checked_pod, convert, workload_of
from nodefacts_core.parsing.documents import parse_mapping
from nodefacts_core.parsing.fields import dig

_AFFINITIES = {"nodeAffinity", "podAffinity", "podAntiAffinity"}
# No pod template is under these fields, though some have fields of the same names.
_LEAVES = frozenset(
    {
        *("metadata", "status", "containers", "initContainers", "volumes", "resources"),
        *("affinity", "nodeSelector", "tolerations", "volumeClaimTemplates"),
    }
)
# KServe and Spark make a pod for each of these, even if it sets none of a pod's fields.
_COMPONENTS = ("predictor", "transformer", "explainer")
_SPARK_COMPONENTS = ("driver", "executor")
# A step of an Argo workflow is a pod if it has one of these.
_STEP_FIELDS = ("container", "script", "containerSet")


@dataclass(frozen=True, slots=True)
class _Found:
    path: tuple[str, ...]
    spec: dict[str, Any]
    # False if it only has some fields of a pod, and so may as well describe a sidecar.
    is_whole: bool


def workloads_of(found: dict[str, Any], where: str) -> list[Workload]:
    """Gives a workload for each pod template. A kind can make pods and still show none."""
    kind = str(found["kind"])
    if kind in KINDS and (workload := workload_of(found, where)):
        return [workload]
    # Knative's Service has a template, unlike the core kind of that name.
    if kind in PODLESS and "knative" not in str(found.get("apiVersion")):
        return []
    meta = convert(found.get("metadata") or {}, Meta, f"{where}: metadata")
    components = _SPARK_COMPONENTS if "Spark" in kind else _COMPONENTS
    specs = list(_search(found, (), {}, components)) if kind else []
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


def _search(
    value: object, path: tuple[str, ...], outer: dict[str, Any], components: tuple[str, ...]
) -> Iterator[_Found]:
    """`outer` has the constraints of the levels above, which hold unless a level has its own."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _search(item, (*path, _name_of(item) or str(index)), outer, components)
    if not isinstance(value, dict):
        return
    fields = _with_extra_spec(value)
    own, is_whole = _constraints(fields), isinstance(fields.get("containers"), list)
    is_named_pod = (bool(path) and path[-1] in components) or _is_step(fields)
    # A pod's other containers can stand beside its fields, as KServe's `model` does.
    parts = [key for key in fields if (is_whole or is_named_pod) and _is_container(key, fields)]
    containers = [one for key in parts for one in _containers_in(fields[key])]
    containers += _patched_containers(fields)
    below = [
        one
        for key, child in fields.items()
        if key not in _LEAVES and key not in parts
        for one in _search(child, (*path, key), outer | own, components)
    ]
    if is_whole:
        spec = outer | fields | {"containers": [*fields["containers"], *containers]}
        yield _Found(path, spec, is_whole=True)
    elif containers := containers + _own_container(fields):
        yield _Found(path, outer | own | {"containers": containers}, is_named_pod)
    elif not below and (own or is_named_pod):
        yield _Found(path, outer | own, is_named_pod)
    yield from below


def _with_extra_spec(fields: dict[str, Any]) -> dict[str, Any]:
    """NVIDIA Dynamo has a pod's resources at one level, and the rest in `extraPodSpec`."""
    extra = fields.get("extraPodSpec")
    if not isinstance(extra, dict):
        return fields
    rest = {key: value for key, value in fields.items() if key != "extraPodSpec"}
    return rest | _constraints(extra) | {"container": extra.get("mainContainer") or {}}


def _is_step(fields: dict[str, Any]) -> bool:
    return any(isinstance(fields.get(key), dict) for key in _STEP_FIELDS)


def _is_container(key: str, fields: dict[str, Any]) -> bool:
    child = fields[key]
    if key in _LEAVES or not isinstance(child, dict):
        return False
    is_pod = "containers" in child or bool(_constraints(child))
    return key in _STEP_FIELDS or (bool(_own_container(child)) and not is_pod)


def _containers_in(fields: dict[str, Any]) -> list[dict[str, Any]]:
    listed = fields.get("containers")
    found = [fields, *listed] if isinstance(listed, list) else [fields]
    return [one for each in found if isinstance(each, dict) for one in _own_container(each)]


def _patched_containers(fields: dict[str, Any]) -> list[dict[str, Any]]:
    """Finds the containers in an Argo step's `podSpecPatch`, which is YAML as text."""
    patch = fields.get("podSpecPatch")
    if not (isinstance(patch, str) and _is_step(fields)):
        return []
    try:
        return _containers_in(parse_mapping(patch, "podSpecPatch"))
    except BadInput:  # It is YAML only once Argo has filled its parameters in.
        return []


def _name_of(item: object) -> str:
    match item:
        case {"name": str(name)} | {"groupName": str(name)}:
            return name
        case _:
            return ""


def _constraints(fields: dict[str, Any]) -> dict[str, Any]:
    """Picks the fields that have the name and the shape of a pod's constraints."""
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
    # This is Spark's way.
    if isinstance(name := dig(fields, "gpu", "name"), str) and "quantity" in fields["gpu"]:
        return [{"resources": {"limits": {name: fields["gpu"]["quantity"]}}}]
    # Kubeflow's TrainJob has the second name.
    for key in ("resources", "resourcesPerNode"):
        if _resource_names(fields.get(key)) - {"storage"}:
            parts = (part for part in ("requests", "limits") if fields[key].get(part))
            return [{"resources": {part: _amounts(fields[key][part]) for part in parts}}]
    return []


def _amounts(given: Any) -> Any:
    """Some kinds say `gpu` for NVIDIA's. A parameter that is still to be filled in counts as 1."""
    if not isinstance(given, dict):
        return given
    return {
        GPU if name == "gpu" else name: "1" if "{{" in str(amount) else amount
        for name, amount in given.items()
    }


def _resource_names(resources: object) -> set[str]:
    if not isinstance(resources, dict):
        return set()
    amounts = (resources.get("requests"), resources.get("limits"))
    return {name for one in amounts if isinstance(one, dict) for name in one}


def _narrows_nodes(spec: dict[str, Any]) -> bool:
    asked = (_resource_names(one["resources"]) for one in spec.get("containers", ()))
    return bool(_constraints(spec)) or any("/" in name for names in asked for name in names)
