"""What the ExtendedResourceToleration admission plugin adds to a pod."""

from collections.abc import Sequence

import msgspec

from nodefacts_core.kube.objects import PodSpec, SchedulableNode, Toleration
from nodefacts_core.kube.resources import requests_of

# The API does not say which plugins are on. These services have this one, and so label their nodes.
_MANAGED = {
    "cloud.google.com/gke-": "GKE",
    "eks.amazonaws.com/": "EKS",
    "alpha.eksctl.io/": "EKS",
    "kubernetes.azure.com/": "AKS",
}


def managed_service(nodes: Sequence[SchedulableNode]) -> str:
    """Names the managed service that the nodes' labels show, if they show one."""
    keys = {key for node in nodes for key in node.labels}
    found = (name for start, name in _MANAGED.items() if any(k.startswith(start) for k in keys))
    return next(found, "")


def with_resource_tolerations(spec: PodSpec) -> PodSpec:
    added = (
        Toleration(key=name, operator="Exists", effect="NoSchedule")
        for name in requests_of(spec)
        if "/" in name and "kubernetes.io/" not in name
    )
    return msgspec.structs.replace(spec, tolerations=(*spec.tolerations, *added))
