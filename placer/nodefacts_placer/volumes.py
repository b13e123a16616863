"""Looking up where the pods' volumes can be reached from."""

from collections import Counter
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

import msgspec

from nodefacts_core.kube.objects import Pod, SelectorTerm, Terms, VolumeClaimSpec
from nodefacts_core.placement.constraints import INSTEAD, Volumes, claim_of, claims_of
from nodefacts_runtime.kube.cluster import Cluster, get, tolerating

STORAGE_CLASSES = "/apis/storage.k8s.io/v1/storageclasses"
_IS_DEFAULT = "storageclass.kubernetes.io/is-default-class"
_SOME_NODES = (
    "can get a volume on only some nodes, which the placer cannot foresee; bind it first, "
    f"or {INSTEAD}"
)


async def read_volumes(cluster: Cluster, pods: Iterable[Pod]) -> Volumes:
    """Without the right to look, every volume is taken to be within reach of every node."""
    terms: dict[tuple[str, str], tuple[SelectorTerm, ...]] = {}
    obstacles, pods = {}, list(pods)
    users = Counter(claim for pod in pods for claim in set(claims_of(pod)))
    # A manifest's pods have no UID, and their controller has yet to make these claims.
    templates = {
        claim_of(pod, volume): volume.ephemeral.volume_claim_template.spec
        for pod in pods
        for volume in pod.spec.volumes
        if volume.ephemeral and not pod.metadata.uid
    }
    with tolerating(403):
        for key in sorted(users):
            namespace, name = (quote(part, safe="") for part in key)
            claim = await get(
                cluster, f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/{name}"
            )
            if why := await _obstacle(cluster, claim, templates.get(key), users[key]):
                obstacles[key] = f"the PersistentVolumeClaim {name} {why}"
            elif claim and (bound := claim["spec"].get("volumeName")):
                volume = await get(cluster, f"/api/v1/persistentvolumes/{quote(bound, safe='')}")
                if volume and (required := volume["spec"].get("nodeAffinity", {}).get("required")):
                    terms[key] = msgspec.convert(required, Terms).node_selector_terms
    return Volumes(terms, obstacles)


async def _obstacle(
    cluster: Cluster, claim: Any, template: VolumeClaimSpec | None, users: int
) -> str:
    if claim is None:
        if template is None:
            return "does not exist; create it"
        found = await _class(cluster, template.storage_class_name)
        return _SOME_NODES if _waits_for_its_pod(found) and _is_limited(found) else ""
    if users > 1 and "ReadWriteOncePod" in claim["spec"].get("accessModes", ()):
        return f"is ReadWriteOncePod, and {users} pods use it; give each pod a claim of its own"
    if claim["spec"].get("volumeName"):
        return ""
    found = await _class(cluster, claim["spec"].get("storageClassName") or "")
    if not _waits_for_its_pod(found):
        return "is not bound yet; see its Events"
    return _SOME_NODES if _is_limited(found) else ""


async def _class(cluster: Cluster, name: str | None) -> Any:
    """None names the default class, and an empty name no class."""
    if name is not None:
        return await get(cluster, f"{STORAGE_CLASSES}/{quote(name, safe='')}") if name else None
    for found in (await get(cluster, STORAGE_CLASSES))["items"]:
        if found["metadata"].get("annotations", {}).get(_IS_DEFAULT) == "true":
            return found
    return None


def _waits_for_its_pod(found: Any) -> bool:
    return bool(found) and found.get("volumeBindingMode") == "WaitForFirstConsumer"


def _is_limited(found: Any) -> bool:
    is_static = found["provisioner"] == "kubernetes.io/no-provisioner"
    return is_static or bool(found.get("allowedTopologies"))
