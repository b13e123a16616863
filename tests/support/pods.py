"""Pods of gangs as values, for the placer's pure decisions."""

from nodefacts_core.kube.objects import Owner, Pod
from nodefacts_core.kube.workloads import convert
from nodefacts_core.placement.gangs import GANG_NAME


def owner(uid, kind="Job", api_version="batch/v1"):
    """As a record names it."""
    return Owner(api_version=api_version, kind=kind, uid=uid)


def pod(name, gates=(), gang="g", rank=None, second=0, status=None, by=None, meta=None, **spec):
    """Its UID is its name. `by` is its owner, whose name is its UID up to any `#`."""
    labels = {GANG_NAME: gang, "batch.kubernetes.io/job-completion-index": rank}
    created = f"1970-01-01T00:00:0{second}Z"
    meta = {"name": name, "namespace": "ns", "uid": name, "creationTimestamp": created} | (
        meta or {}
    )
    meta["labels"] = labels | meta.get("labels", {})
    if by:
        reference = {"apiVersion": by.api_version, "kind": by.kind, "uid": by.uid}
        meta["ownerReferences"] = [
            reference | {"name": by.uid.partition("#")[0], "controller": True}
        ]
    spec["schedulingGates"] = [{"name": gate} for gate in gates]
    return convert({"metadata": meta, "spec": spec, "status": status}, Pod, name)


def asking_for(resource, count=1):
    """Part of a pod's spec."""
    return {"containers": [{"resources": {"limits": {resource: str(count)}}}]}


def node_affinity(*terms):
    """The required node affinity, for a pod's spec."""
    required = {"nodeSelectorTerms": list(terms)}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}
