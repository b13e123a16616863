"""Nodes: reading them from JSON, and writing a plan to one."""

from collections.abc import AsyncIterator
from typing import Any

import msgspec

from nodefacts_core.node import Node
from nodefacts_core.plan import Patch
from nodefacts_master.kube.base import NODES, Cluster
from nodefacts_master.kube.watch import pages


# Decoding into these skips everything else, such as images and managed fields, almost for free.
class _Metadata(msgspec.Struct, rename="camel"):
    name: str
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _Spec(msgspec.Struct):
    taints: list[dict[str, Any]] | None = None


class _Status(msgspec.Struct):
    capacity: dict[str, str] | None = None


class _Node(msgspec.Struct):
    metadata: _Metadata
    spec: _Spec = msgspec.field(default_factory=_Spec)
    status: _Status = msgspec.field(default_factory=_Status)


_DECODER = msgspec.json.Decoder(_Node)


def decode_node(data: bytes | msgspec.Raw) -> Node:
    node = _DECODER.decode(data)
    meta = node.metadata
    # Only extended resources have a namespace.
    capacity = {
        name: amount for name, amount in (node.status.capacity or {}).items() if "/" in name
    }
    taints = tuple(node.spec.taints or ())
    return Node(
        meta.name,
        meta.uid,
        meta.labels or {},
        meta.annotations or {},
        taints,
        capacity,
        meta.resource_version,
    )


async def list_nodes(cluster: Cluster) -> AsyncIterator[Node]:
    async for page, _ in pages(cluster, NODES):
        for item in page:
            yield decode_node(item)


async def read_node(cluster: Cluster, name: str) -> Node:
    return decode_node(await cluster.call("GET", f"{NODES}/{name}"))


async def patch_node(cluster: Cluster, name: str, patch: Patch, timeout: float = 10) -> Node:
    path = f"{NODES}/{name}{'/status' if patch.status else ''}?fieldManager=nodefacts"
    return decode_node(await cluster.call("PATCH", path, patch.body, timeout))
