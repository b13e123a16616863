"""The master's files: read at the start, and again when they change."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import TypeVar

from nodefacts_core.base.errors import BadInput
from nodefacts_core.config.cluster import Config
from nodefacts_core.config.device_plugin import (
    GpuConfigs,
    parse_gpu_config,
    parse_gpu_file,
    read_folder,
    require_usable,
)
from nodefacts_core.topology.sources.files import TopologyMap, Wiring, parse_topology_map
from nodefacts_core.topology.sources.ibnetdiscover import parse_ibnetdiscover
from nodefacts_core.topology.sources.slurm import MOST_INCLUDES, included_paths, parse_topology_conf
from nodefacts_runtime.files import Contents, read_dump, read_file, read_files, read_part, stamp_of
from nodefacts_runtime.reloading import Reloading, config_files

T = TypeVar("T")


def gpu_config_files(place: Path | None) -> Reloading[GpuConfigs]:
    is_folder = place is not None and place.is_dir()
    in_force: GpuConfigs | None = None

    def parse(contents: Contents) -> tuple[GpuConfigs, list[str]]:
        nonlocal in_force
        configs, warnings = parse_gpu_configs(contents, is_folder)
        # A file that was wrong from the start is passed over, but a wrong edit is refused.
        for name, error in configs.broken.items():
            if in_force and name not in in_force.broken:
                raise BadInput(error)
        in_force = configs
        return configs, warnings

    return Reloading(lambda: read_gpu_files(place), parse)


def read_gpu_files(place: Path | None) -> Contents:
    return [read_part(place)] if place and not place.is_dir() else read_files(place)


def parse_gpu_configs(contents: Contents, is_folder: bool) -> tuple[GpuConfigs, list[str]]:
    if not is_folder:
        return parse_gpu_file(*contents[0]) if contents else (GpuConfigs(), [])
    configs, warnings = parse_gpu_map(contents)
    require_usable(configs)
    return configs, warnings


def parse_gpu_map(contents: Contents) -> tuple[GpuConfigs, list[str]]:
    """Parses the files of a folder or of a ConfigMap."""
    return read_folder(
        {Path(name).name: partial(parse_gpu_config, name, data) for name, data in contents}
    )


def wiring_files(
    topology_map: Path | None = None, ibnetdiscover: Path | None = None, slurm: Path | None = None
) -> Reloading[Wiring]:
    paths = [path for path in (topology_map, ibnetdiscover, slurm) if path]

    # A dump can be large, so it is read again only when the file is another.
    @lru_cache(maxsize=len(paths))
    def content(path: Path, _stamp: object) -> bytes:
        return read_dump(path)

    def read() -> Contents:
        contents = [(str(path), content(path, stamp_of(path))) for path in paths]
        return contents + (_included(slurm, dict(contents)[str(slurm)]) if slurm else [])

    def parse(contents: Contents) -> tuple[Wiring, list[str]]:
        def parsed(path: Path | None, parser: Callable[[bytes, str], T]) -> T | None:
            return parser(dict(contents)[str(path)], str(path)) if path else None

        def include(within: str, path: str) -> tuple[str, bytes]:
            name = _beside(within, path)
            # One that could not be read is tried again, for the reason.
            return name, dict(contents).get(name) or read_file(Path(name))

        return Wiring(
            parsed(topology_map, parse_topology_map) or TopologyMap(),
            parsed(ibnetdiscover, parse_ibnetdiscover),
            parsed(slurm, partial(parse_topology_conf, include=include)),
        ), []

    return Reloading(read, parse)


def _included(path: Path, data: bytes) -> list[tuple[str, bytes]]:
    """The files that a topology.conf includes, so that an edit of one is noticed too."""
    found = {str(path): data}
    waiting = [str(path)]
    while waiting and len(found) <= MOST_INCLUDES:
        within = waiting.pop()
        for name in (_beside(within, one) for one in included_paths(found[within])[:MOST_INCLUDES]):
            if name not in found:
                with suppress(BadInput):
                    found[name] = read_file(Path(name))
                    waiting.append(name)
    return list(found.items())[1:]


def _beside(within: str, path: str) -> str:
    return os.path.normpath(Path(within).parent / path)


@dataclass(frozen=True, slots=True)
class PolicyFiles:
    config: Reloading[Config] = field(default_factory=lambda: config_files(()))
    gpu_configs: Reloading[GpuConfigs] = field(default_factory=lambda: gpu_config_files(None))
    wiring: Reloading[Wiring] = field(default_factory=wiring_files)
    # NAMESPACE/NAME of a ConfigMap to follow in place of `gpu_configs`.
    gpu_config_map: str = ""
