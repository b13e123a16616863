"""The pods that some manifests would make for a gang, for `fit`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from msgspec.structs import replace as amended

from nodefacts_core.base.text import integer
from nodefacts_core.kube.kinds import KINDS
from nodefacts_core.kube.objects import ClaimTemplate, Ephemeral, Meta, Pod, Volume, VolumeClaim
from nodefacts_core.kube.workloads import Workload, checked_pod, convert, workload_of
from nodefacts_core.placement.messages import ORDERED, SURGE_ONLY


@dataclass(frozen=True, slots=True)
class Rollout:
    """How a controller's way of making pods bears on its gang."""

    obstacle: str = ""
    warning: str = ""


def templates_in(found: dict[str, Any], where: str) -> list[Workload]:
    """Each pod template with its number of pods, at any depth: JobSet, Kubeflow and the like."""
    kind = str(found["kind"])
    if kind == "StatefulSet" and (workload := workload_of(found, where)):
        return [_with_claim_templates(workload, _part(found, "spec"), where)]
    if kind in KINDS:
        return [workload] if (workload := workload_of(found, where)) else []
    meta = convert(found.get("metadata") or {}, Meta, f"{where}: metadata")
    where = f"{where}: {kind} {meta.name}"
    return [
        Workload(kind, meta, checked_pod(template, where), count)
        for template, count in _search(found.get("spec"), 1, where)
    ]


def _with_claim_templates(workload: Workload, spec: dict[str, Any], where: str) -> Workload:
    """Each claim template becomes a volume with a claim too, which `pods_of` numbers."""
    templates = convert(spec.get("volumeClaimTemplates") or (), tuple[ClaimTemplate, ...], where)
    volumes = tuple(
        Volume(
            persistent_volume_claim=VolumeClaim(
                claim_name=f"{template.metadata.name}-{workload.metadata.name}"
            ),
            ephemeral=Ephemeral(volume_claim_template=template),
        )
        for template in templates
    )
    pod = workload.pod
    return replace(
        workload, pod=amended(pod, spec=amended(pod.spec, volumes=pod.spec.volumes + volumes))
    )


def _numbered(pod: Pod, ordinal: int) -> Pod:
    volumes = tuple(
        amended(
            volume, persistent_volume_claim=VolumeClaim(claim_name=f"{claim.claim_name}-{ordinal}")
        )
        if volume.ephemeral and (claim := volume.persistent_volume_claim)
        else volume
        for volume in pod.spec.volumes
    )
    return amended(pod, spec=amended(pod.spec, volumes=volumes))


def _search(value: object, count: int, where: str) -> Iterator[tuple[dict[str, Any], int]]:
    if isinstance(value, list):
        for item in value:
            yield from _search(item, count, where)
    elif not isinstance(value, dict):
        return
    elif isinstance(value.get("spec"), dict) and "containers" in value["spec"]:
        yield value, count
    elif isinstance(group := value.get("leaderWorkerTemplate"), dict):
        # Each replica of a LeaderWorkerSet is a gang of its own.
        leader = group.get("leaderTemplate") or group.get("workerTemplate")
        yield from _search(leader, 1, where)
        yield from _search(
            group.get("workerTemplate"), convert(group.get("size", 1), int, where) - 1, where
        )
    else:
        sizes = (value.get(key) for key in ("replicas", "parallelism"))
        for size in sizes:
            count *= 1 if size is None else convert(size, int, where)
        for child in value.values():
            yield from _search(child, count, where)


def rollout_of(found: dict[str, Any]) -> Rollout:
    spec = _part(found, "spec")
    if found["kind"] == "StatefulSet" and spec.get("podManagementPolicy") != "Parallel":
        return Rollout(obstacle=ORDERED)
    if found["kind"] == "Deployment":
        update = _part(_part(spec, "strategy"), "rollingUpdate")
        limit, replicas = str(update.get("maxUnavailable", "25%")), str(spec.get("replicas"))
        unavailable, size = integer(limit.removesuffix("%")), integer(replicas) or 1
        if unavailable and limit.endswith("%") and size > 1:
            unavailable = size * unavailable // 100
        is_rolling = _part(spec, "strategy").get("type") != "Recreate"
        if is_rolling and unavailable == 0:
            return Rollout(warning=SURGE_ONLY)
    return Rollout()


def _part(found: dict[str, Any], key: str) -> dict[str, Any]:
    return part if isinstance(part := found.get(key), dict) else {}


def pods_of(workloads: Sequence[Workload], namespace: str, size: int) -> list[Pod]:
    """No template gives more than the gang's size. One of unknown count gives that many."""
    pods = []
    for workload in workloads:
        labels = dict(workload.pod.metadata.labels)
        # The Job controller adds these, and an anti-affinity often selects on them.
        if workload.kind == "Job":
            labels |= dict.fromkeys(
                ("job-name", "batch.kubernetes.io/job-name"), workload.metadata.name
            )
        meta = amended(workload.pod.metadata, namespace=namespace, labels=labels)
        count = workload.replicas
        if count is None:
            count = 1 if len(workloads) > 1 else size
        pod = amended(workload.pod, metadata=meta)
        pods += [_numbered(pod, ordinal) for ordinal in range(min(count, size))]
    return pods
