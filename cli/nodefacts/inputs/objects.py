"""Kubernetes objects from files, folders and stdin, as kubectl takes them."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nodefacts_core.base.errors import BadInput
from nodefacts_core.kube.dra import DRA_KINDS, DraObjects, dra_objects
from nodefacts_core.kube.objects import Pod, SchedulableNode
from nodefacts_core.kube.workloads import nodes_among, objects_in, plain_nodes
from nodefacts_core.waiting.roster import LiveWorkload, pods_among, workloads_among
from nodefacts_runtime.files import MAX_DUMP_BYTES, read_dump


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


class SavedCluster(NamedTuple):
    nodes: list[SchedulableNode]
    dra: DraObjects
    workloads: Sequence[LiveWorkload] = ()
    # It is None for a file that was saved without pods.
    pods: Sequence[Pod] | None = None


def read_saved(path: Path, manifests: Sequence[dict[str, Any]] = ()) -> SavedCluster:
    """Reads the file of --from-file. The manifests count as applied."""
    data, name = _read(path)
    if nodes := plain_nodes(data):
        return SavedCluster(nodes, dra_objects(manifests, (), name))
    objects = objects_in(data, name)
    # A file without one object of a kind may have been saved without that kind.
    saved = {str(one["kind"]) for one in objects}.intersection(DRA_KINDS)
    return SavedCluster(
        nodes_among(objects, name),
        dra_objects([*manifests, *objects], saved, name),
        workloads_among(objects, name),
        pods_among(objects, name) or None,
    )
