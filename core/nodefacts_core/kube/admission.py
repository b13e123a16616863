"""What the API server's admission plugins add to a pod."""

from collections.abc import Collection, Sequence

import msgspec

from nodefacts_core.kube.objects import PodSpec, PriorityClass, RuntimeClass, Toleration
from nodefacts_core.kube.resources import requests_of

# The API does not say which plugins are on. These services have ExtendedResourceToleration, and
# so label their nodes.
_MANAGED = {
    "cloud.google.com/gke-": "GKE",
    "eks.amazonaws.com/": "EKS",
    "alpha.eksctl.io/": "EKS",
    "kubernetes.azure.com/": "AKS",
}


def managed_service(label_keys: Collection[str]) -> str:
    """Names the managed service that the nodes' labels show, if they show one."""
    for start, name in _MANAGED.items():
        if any(key.startswith(start) for key in label_keys):
            return name
    return ""


def with_tolerations(spec: PodSpec, added: Sequence[Toleration]) -> PodSpec:
    return msgspec.structs.replace(spec, tolerations=(*spec.tolerations, *added))


def with_resource_tolerations(spec: PodSpec) -> PodSpec:
    names = (name for name in requests_of(spec) if "/" in name and "kubernetes.io/" not in name)
    added = [Toleration(key=name, operator="Exists", effect="NoSchedule") for name in names]
    return with_tolerations(spec, added)


def with_priority(spec: PodSpec, classes: Sequence[PriorityClass]) -> PodSpec:
    name = spec.priority_class_name
    for one in classes:
        if one.metadata.name == name or (one.global_default and not name):
            policy = one.preemption_policy
            return msgspec.structs.replace(spec, priority=one.value, preemption_policy=policy)
    return spec


def with_runtime(spec: PodSpec, classes: Sequence[RuntimeClass]) -> PodSpec:
    """The class's name stays only if the class is not found, and so is not weighed."""
    for one in classes:
        if one.metadata.name == spec.runtime_class_name:
            return msgspec.structs.replace(
                with_tolerations(spec, one.scheduling.tolerations),
                node_selector=spec.node_selector | one.scheduling.node_selector,
                overhead=one.overhead.pod_fixed,
                runtime_class_name="",
            )
    return spec
