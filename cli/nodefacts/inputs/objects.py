"""Kubernetes objects from files, folders and stdin, as kubectl takes them."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from nodefacts.event_loop import run
from nodefacts_core.base.errors import BadInput
from nodefacts_core.kube.objects import SchedulableNode
from nodefacts_core.kube.workloads import Workload, objects_in, parse_nodes, workload_of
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


def workloads_in(
    objects: Sequence[tuple[dict[str, Any], str]], paths: Sequence[Path]
) -> list[Workload]:
    if workloads := [one for found, name in objects if (one := workload_of(found, name))]:
        return workloads
    raise BadInput(
        f"{', '.join(map(str, paths))}: no pod or pod template is in it; give a Pod, Job, "
        "Deployment or the like"
    )


def read_nodes(from_file: Path | None, kubeconfig: Path | None) -> list[SchedulableNode]:
    if from_file:
        return parse_nodes(*_read(from_file))
    from nodefacts_runtime.kube.client import connect
    from nodefacts_runtime.kube.listing import all_nodes

    async def from_cluster() -> list[SchedulableNode]:
        async with connect(kubeconfig) as api:
            return await all_nodes(api)

    return run(from_cluster())
