"""The files behind --config and --gpu-config: read at the start, and again when they change."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from nodefacts_core.config.gpu import GpuConfig, GpuConfigs, parse_gpu_config
from nodefacts_core.config.main import Config, parse_config
from nodefacts_core.documents import MAX_FILE_BYTES
from nodefacts_core.errors import BadInput

log = logging.getLogger(__name__)
T = TypeVar("T")

# Comparing contents sees every way of replacing a file, a ConfigMap's swap of links included.
POLL = 0.5

Contents = list[tuple[str, bytes]]


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}; check the path") from None


class Reloading(Generic[T]):
    """The last good value of some files."""

    def __init__(
        self, read: Callable[[], Contents], parse: Callable[[Contents], tuple[T, list[str]]]
    ) -> None:
        self._read, self._parse = read, parse
        self._contents: Contents | str = read()
        self.value = self._parsed(self._contents)
        self.error = ""

    async def follow(self, on_change: Callable[[], None]) -> None:
        previous = self._contents
        while True:
            await asyncio.sleep(POLL)
            try:
                current: Contents | str = self._read()
            except BadInput as error:
                current = str(error)
            # Seen twice, it is not a file that an editor has emptied and is about to fill.
            if current == previous and current != self._contents:
                self._contents = current
                if self._reload(current):
                    on_change()
            previous = current

    def _reload(self, contents: Contents | str) -> bool:
        try:
            if isinstance(contents, str):
                raise BadInput(contents)
            self.value, self.error = self._parsed(contents), ""
        except BadInput as error:
            self.error = str(error)
            log.error("%s. The last good configuration stays in force", error)
            return False
        log.info("reloaded %s", ", ".join(name for name, _ in contents))
        return True

    def _parsed(self, contents: Contents) -> T:
        value, warnings = self._parse(contents)
        for warning in warnings:
            log.warning("%s", warning)
        return value


def config_files(paths: Sequence[Path]) -> Reloading[Config]:
    return Reloading(lambda: [(str(path), read_file(path)) for path in paths], parse_config)


def gpu_config_files(place: Path | None) -> Reloading[GpuConfigs]:
    is_folder = place is not None and place.is_dir()

    def read() -> Contents:
        if place is None or not is_folder:
            return [(str(place), read_file(place))] if place else []
        try:
            # A mounted ConfigMap keeps its real files under `..data`.
            paths = sorted(p for p in place.iterdir() if p.is_file() and p.name[0] != ".")
        except OSError as error:
            raise BadInput(f"cannot read {place}: {error.strerror}; check the path") from None
        return [(str(path), read_file(path)) for path in paths]

    def parse(contents: Contents) -> tuple[GpuConfigs, list[str]]:
        parsed = {Path(name).name: parse_gpu_config(name, data) for name, data in contents}
        configs = {name: config for name, (config, _) in parsed.items()}
        warnings = [warning for _, found in parsed.values() for warning in found]
        if is_folder:
            return GpuConfigs(folder=configs), warnings
        return GpuConfigs(next(iter(configs.values()), GpuConfig())), warnings

    return Reloading(read, parse)
