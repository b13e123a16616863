"""The devices that a cluster's nodes offer through DeviceClasses, for `fit` and `topology`."""

from nodefacts_core.kube.dra import NO_DRA, DraObjects, dra_objects
from nodefacts_runtime.kube.cluster import Cluster
from nodefacts_runtime.kube.listing import all_dra

_KINDS = frozenset({"ResourceSlice", "ResourceClaim"})


async def read_devices(cluster: Cluster) -> DraObjects:
    classes, _ = await all_dra(cluster, ["DeviceClass"])
    if not classes:
        return NO_DRA
    others, listed = await all_dra(cluster, sorted(_KINDS))
    # Without the claims, every device would seem to be free.
    if listed != _KINDS:
        return NO_DRA
    return dra_objects([*classes, *others], listed, "the cluster")
