"""What the placer's Events are about."""

from nodefacts_core.kube.objects import Pod
from nodefacts_core.placement.layers import GROUP
from nodefacts_placer.mirrors import Custom

# A large gang gets Events on only so many of its pods.
PODS_WITH_EVENTS = 16


def reference_to(found: Pod | Custom) -> dict[str, str]:
    meta = found.metadata
    version, kind = (
        ("v1", "Pod") if isinstance(found, Pod) else (f"{GROUP}/v1alpha1", "JobNetworkTopology")
    )
    return {
        "apiVersion": version,
        "kind": kind,
        "namespace": meta.namespace,
        "name": meta.name,
        "uid": meta.uid,
    }
