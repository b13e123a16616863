"""Looking up where the pods' volumes can be reached from."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

import msgspec

from nodefacts_core.kube.objects import Pod, SelectorTerm, Terms
from nodefacts_core.placement.constraints import INSTEAD, Volumes, claims_of
from nodefacts_runtime.kube.cluster import ApiError, Cluster, get

_CLASSES = "/apis/storage.k8s.io/v1/storageclasses"


async def read_volumes(cluster: Cluster, pods: Iterable[Pod]) -> Volumes:
    """Without the right to look, every volume is taken to be within reach of every node."""
    terms: dict[tuple[str, str], tuple[SelectorTerm, ...]] = {}
    obstacles = {}
    try:
        for key in sorted({claim for pod in pods for claim in claims_of(pod)}):
            namespace, name = (quote(part, safe="") for part in key)
            claim = await get(
                cluster, f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}"
            )
            if claim is None:
                obstacles[key] = f"the PersistentVolumeClaim {name} does not exist; create it"
            elif bound := claim["spec"].get("volumeName"):
                volume = await get(cluster, f"/api/v1/persistentvolumes/{quote(bound, safe='')}")
                if volume and (required := volume["spec"].get("nodeAffinity", {}).get("required")):
                    terms[key] = msgspec.convert(required, Terms).node_selector_terms
            elif why := await _why_unbound_is_unsafe(cluster, claim):
                obstacles[key] = f"the PersistentVolumeClaim {name} {why}"
    except ApiError as error:
        if error.status != 403:
            raise
    return Volumes(terms, obstacles)


async def _why_unbound_is_unsafe(cluster: Cluster, claim: Any) -> str:
    """Empty if a volume will be made on whichever node its pod gets."""
    name = claim["spec"].get("storageClassName")
    found = await get(cluster, f"{_CLASSES}/{quote(name, safe='')}") if name else None
    if not found or found.get("volumeBindingMode") != "WaitForFirstConsumer":
        return "is not bound yet; see its Events"
    if found.get("allowedTopologies") or found["provisioner"] == "kubernetes.io/no-provisioner":
        return (
            "can get a volume on only some nodes, which the placer cannot foresee; bind it first, "
            f"or {INSTEAD}"
        )
    return ""
