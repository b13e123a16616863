"""Kubernetes objects from files, folders and stdin, as kubectl takes them."""

import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nodefacts_core.base.errors import BadInput
from nodefacts_core.kube.dra import DRA_KINDS, DraObjects, dra_objects
from nodefacts_core.kube.objects import SchedulableNode
from nodefacts_core.kube.scope import Scope, scope_of
from nodefacts_core.kube.workloads import nodes_among, objects_in, plain_nodes
from nodefacts_runtime.files import MAX_DUMP_BYTES, read_dump
from nodefacts_runtime.kube.cluster import Cluster
from nodefacts_runtime.kube.target import Kubeconfig


def _read(path: Path) -> tuple[bytes, str]:
    if str(path) != "-":
        return read_dump(path), str(path)
    data = sys.stdin.buffer.read(MAX_DUMP_BYTES + 1)
    if len(data) > MAX_DUMP_BYTES:
        raise BadInput(f"stdin is longer than {MAX_DUMP_BYTES >> 20} MiB; is it the right input?")
    return data, "stdin"


def read_objects(paths: Sequence[Path]) -> Iterator[tuple[dict[str, Any], str]]:
    for path in paths:
        inside = (p for p in sorted(path.glob("*")) if p.suffix in (".yaml", ".yml", ".json"))
        for data, name in map(_read, inside if path.is_dir() else [path]):
            yield from ((found, name) for found in objects_in(data, name))


def no_template(paths: Sequence[Path]) -> BadInput:
    return BadInput(
        f"{', '.join(map(str, paths))}: no pod or pod template is in it; give a Pod, Job, "
        "Deployment or the like"
    )


# `check` reads these beside the Nodes.
CHECKED_KINDS = ("ResourceSlice", "DaemonSet")


class ClusterObjects(NamedTuple):
    nodes: list[SchedulableNode]
    dra: DraObjects
    scope: Scope = Scope()


def read_cluster(
    from_file: Path | None,
    kubeconfig: Kubeconfig,
    kinds: Collection[str],
    manifests: Sequence[dict[str, Any]] = (),
) -> ClusterObjects:
    """Reads the Nodes and the objects of those kinds. The manifests count as applied."""
    if from_file:
        data, name = _read(from_file)
        if nodes := plain_nodes(data):
            return ClusterObjects(nodes, dra_objects(manifests, (), name))
        objects = objects_in(data, name)
        # A file without one object of a kind may have been saved without that kind.
        saved = {str(one["kind"]) for one in objects}.intersection(kinds, DRA_KINDS)
        dra = dra_objects([*manifests, *objects], saved, name)
        daemon_sets = [
            one for one in objects if one["kind"] == "DaemonSet" and "DaemonSet" in kinds
        ]
        return ClusterObjects(nodes_among(objects, name), dra, scope_of(daemon_sets, name))
    # Imported here, since a file needs neither asyncio nor aiohttp.
    from nodefacts.cluster import on_cluster

    return on_cluster(kubeconfig, lambda api: list_cluster(api, kinds, manifests))


async def list_cluster(
    api: Cluster, kinds: Collection[str], manifests: Sequence[dict[str, Any]] = ()
) -> ClusterObjects:
    from nodefacts_runtime.kube.listing import all_dra, all_nodes, our_daemon_sets

    dra_kinds = [kind for kind in kinds if kind in DRA_KINDS]
    nodes = await all_nodes(api)
    objects, listed = await all_dra(api, dra_kinds) if dra_kinds else ([], set())
    daemon_sets = await our_daemon_sets(api) if "DaemonSet" in kinds else []
    dra = dra_objects([*manifests, *objects], listed, "the cluster")
    return ClusterObjects(nodes, dra, scope_of(daemon_sets, "the cluster"))
