"""Nodes: reading them from JSON, and writing a plan to one."""

from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from nodefacts_core.base.cache import sharing
from nodefacts_core.base.errors import BadInput, did_you_mean, quoted
from nodefacts_core.kube.objects import ExplainedCondition
from nodefacts_core.kube.syntax import KUBELETS_CONDITIONS
from nodefacts_core.node.model import CLIQUE, NO_CONDITIONS, Condition, LabelledNode
from nodefacts_core.node.outputs import Kind, OutputKey, label_key
from nodefacts_core.node.ownership import CONDITIONS, LISTS, OURS
from nodefacts_runtime.kube.cluster import NODES, ApiError, Cluster
from nodefacts_runtime.kube.patches import Patch, body_of
from nodefacts_runtime.kube.watch import pages


# Decoding into these skips everything else, such as images and managed fields, almost for free.
class _Metadata(msgspec.Struct, rename="camel"):
    name: str
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _Spec(msgspec.Struct):
    taints: list[dict[str, Any]] | None = None
    unschedulable: bool = False


class _Condition(ExplainedCondition, frozen=True):
    last_transition_time: str | None = None


class _NodeInfo(msgspec.Struct):
    boot_id: str = msgspec.field(default="", name="bootID")


class _Status(msgspec.Struct):
    capacity: dict[str, str] | None = None
    allocatable: dict[str, str] | None = None
    conditions: list[_Condition] | None = None
    info: _NodeInfo | None = msgspec.field(default=None, name="nodeInfo")


class _Node(msgspec.Struct):
    metadata: _Metadata
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


class _Manager(msgspec.Struct):
    manager: str = ""
    time: str = ""
    fields: dict[str, Any] = msgspec.field(default_factory=dict, name="fieldsV1")

    def has(self, key: OutputKey) -> bool:
        part, field = _FIELD_PATHS[key.kind]
        fields = self.fields.get(part, {})
        entry = f'k:{{"type":"{key.name}"}}' if key.kind is Kind.CONDITION else f"f:{key.name}"
        # The taints are one field.
        return field in fields and (key.kind is Kind.TAINT or entry in fields[field])


class _ManagedMetadata(msgspec.Struct, rename="camel"):
    managed_fields: list[_Manager] = msgspec.field(default_factory=list)


class _Managed(msgspec.Struct):
    metadata: _ManagedMetadata


_DECODER = msgspec.json.Decoder(_Node)
_FIELD_PATHS = {
    Kind.LABEL: ("f:metadata", "f:labels"),
    Kind.ANNOTATION: ("f:metadata", "f:annotations"),
    Kind.RESOURCE: ("f:status", "f:capacity"),
    Kind.TAINT: ("f:spec", "f:taints"),
    Kind.CONDITION: ("f:status", "f:conditions"),
}
# The admission policy knows `prune` by this name.
FIELD_MANAGER = "nodefacts"
# What `adopt` has taken over was written under this name.
_NFD_MANAGER = "nfd-master"
_DRA_MANAGER = "compute-domain-kubelet-plugin"
_NONE: frozenset[str] = frozenset()
_first_copy = sharing(256)


@lru_cache(maxsize=1024)
def _first_amounts(amounts: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
    """The nodes of one class mostly offer the same amounts, so they share one copy."""
    return amounts


def decode_node(data: bytes | msgspec.Raw) -> LabelledNode:
    node = _DECODER.decode(data)
    meta = node.metadata
    # Only extended resources have a namespace.
    capacity = {
        name: amount for name, amount in (node.status.capacity or {}).items() if "/" in name
    }
    taints = tuple(node.spec.taints or ())
    listed = (meta.annotations or {}).get(CONDITIONS, "").split(",")
    added = [one for one in node.status.conditions or () if one.type not in KUBELETS_CONDITIONS]
    ours = {
        one.type: Condition(one.status, one.reason, one.message, one.last_transition_time or "")
        for one in added
        if one.type and one.type in listed
    }
    return LabelledNode(
        meta.name,
        meta.uid,
        meta.labels or {},
        meta.annotations or {},
        taints,
        capacity,
        meta.resource_version,
        _reserved_labels_written(data, meta.annotations or {}),
        CLIQUE in (meta.labels or {}) and _has_dra_clique(data),
        ours or NO_CONDITIONS,
        tuple(_first_copy(one.type) for one in added if one.type not in ours),
        _first_amounts(tuple((node.status.allocatable or {}).items())),
        node.spec.unschedulable,
        node.status.info.boot_id if node.status.info else "",
    )


def _has_dra_clique(data: bytes | msgspec.Raw) -> bool:
    if _DRA_MANAGER.encode() not in bytes(data):
        return False
    writers = (one.manager for one in _managers(data) if one.has(label_key(CLIQUE)))
    return any(writer.startswith(_DRA_MANAGER) for writer in writers)


def _reserved_labels_written(
    data: bytes | msgspec.Raw, annotations: dict[str, str]
) -> frozenset[str]:
    listed = annotations.get(OURS + LISTS[Kind.LABEL], "")
    # Few Nodes list such a label, and decoding managedFields would double the cost of an event.
    if "kubernetes.io/" not in listed:
        return _NONE
    ours = [one for one in _managers(data) if one.manager in (FIELD_MANAGER, _NFD_MANAGER)]
    reserved = (name.strip() for name in listed.split(",") if "kubernetes.io/" in name)
    return frozenset(name for name in reserved if any(one.has(label_key(name)) for one in ours))


def _managers(data: bytes | msgspec.Raw) -> list[_Manager]:
    return msgspec.json.decode(data, type=_Managed).metadata.managed_fields


async def other_writers(
    cluster: Cluster, name: str, keys: Iterable[OutputKey]
) -> dict[OutputKey, str]:
    """Who set each key, in words. Kubernetes does not record who removes one."""
    managers = _managers(await cluster.call("GET", f"{NODES}/{name}"))
    others = [one for one in managers if one.manager != FIELD_MANAGER]
    unknown = "managedFields does not say who, as for any removal; the audit log does"
    if others:
        latest = max(others, key=lambda one: one.time)
        unknown += f". The last other writer that it lists is {quoted(latest.manager)}"
    writers = {}
    for key in keys:
        names = " and ".join(quoted(one.manager) for one in others if one.has(key))
        writers[key] = f"managedFields names {names}" if names else unknown
    return writers


async def list_nodes(cluster: Cluster) -> AsyncIterator[LabelledNode]:
    async for page, _ in pages(cluster, NODES):
        for item in page:
            yield decode_node(item)


async def read_node(cluster: Cluster, name: str) -> LabelledNode:
    return decode_node(await cluster.call("GET", f"{NODES}/{name}"))


async def read_named_node(cluster: Cluster, name: str) -> LabelledNode:
    """A person has typed the name, so a wrong one gets a hint."""
    try:
        return await read_node(cluster, name)
    except ApiError as error:
        if not error.is_not_found:
            raise
    known = []
    # Whoever may not list Nodes goes without the hint.
    with suppress(ApiError):
        known = [node.name async for node in list_nodes(cluster)]
    hint = did_you_mean(name, known) or "; see `kubectl get nodes`"
    raise BadInput(f"there is no node {quoted(name)}{hint}")


async def patch_node(
    cluster: Cluster, name: str, patch: Patch, timeout: float = 10, dry_run: bool = False
) -> LabelledNode:
    path = f"{NODES}/{name}{'/status' if patch.status else ''}?fieldManager={FIELD_MANAGER}"
    if dry_run:
        path += "&dryRun=All"
    return decode_node(await cluster.call("PATCH", path, body_of(patch), timeout))
