"""One look at a machine: every reader in a thread of its own, and NVML in its child."""

import asyncio
import logging
import threading
from collections.abc import Callable, Collection
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

from nodefacts_agent.host import Host
from nodefacts_agent.nvml.library import Finder
from nodefacts_agent.nvml.reading import Reading
from nodefacts_agent.nvml.runner import Prober, sections_of
from nodefacts_agent.sources import READERS
from nodefacts_agent.sources.base import Absent, Reader, Unreadable, cause
from nodefacts_agent.trees import Tree
from nodefacts_core.catalog import SOURCES, Settings, source_of
from nodefacts_core.facts import ABSENT, Facts, Feature, Section, ok, unknown

log = logging.getLogger(__name__)
T = TypeVar("T")

READ_TIMEOUT = 5


@dataclass(frozen=True)
class Machine:
    tree: Tree
    live: bool
    find_nvml: Finder
    name: str = ""

    def host(self) -> Host:
        return Host(self.tree, self.live)


class Scanner:
    """Remembers what must not be read again: stuck reads, and what only a reboot changes."""

    def __init__(self, machine: Machine, new_host: Callable[[], Host] | None = None) -> None:
        self._machine = machine
        self._new_host = new_host or machine.host
        self._prober = Prober()
        self._running: dict[object, Future[Any]] = {}
        self._settled: dict[Reader, str] = {}
        self._seen: set[Reader] = set()
        self._said: set[str] = set()

    async def read_files(self, sources: Collection[str], settings: Settings) -> dict[str, Section]:
        readers = [
            reader
            for reader in READERS
            if source_of(reader.features[0]) in sources
            and settings.wants(reader.features[0])
            and self._settled.get(reader) != settings.kconfig_file
        ]
        sections: dict[str, Section] = {}
        for found in await asyncio.gather(*(self._read(reader, settings) for reader in readers)):
            sections |= found
        if "system" in sources and settings.wants("system.name"):
            name = self._machine.name
            sections["system.name"] = ok(Feature(attributes={"nodename": name})) if name else ABSENT
        return sections

    async def read_nvml(self, facts: Facts, settings: Settings) -> Reading | Unreadable:
        machine, has_gpu = self._machine, bool(facts.instances("gpu.pci"))
        try:
            launch = await self._in_thread(
                "nvml", lambda: machine.find_nvml(machine.host(), has_gpu)
            )
            return await self._prober.read(launch, settings.probe_timeout)
        except Unreadable as error:
            return error
        except OSError as error:
            return Unreadable(f"cannot look for NVML: {cause(error)}")

    async def read_everything(self, settings: Settings) -> Facts:
        facts = Facts(await self.read_files(SOURCES, settings))
        if settings.wants("gpu.device"):
            facts |= sections_of(await self.read_nvml(facts, settings), facts)
        return Facts(sorted(facts.items()))

    async def _read(self, reader: Reader, settings: Settings) -> dict[str, Section]:
        try:
            features = await self._in_thread(
                reader, lambda: run_reader(reader, self._new_host(), settings)
            )
        except Absent as absent:
            if str(absent) and str(absent) not in self._said:
                self._said.add(str(absent))
                log.info("%s", absent)
            section = ABSENT
        except OSError as error:
            # A kernel interface may never have existed, but it does not go away.
            never_there = isinstance(error, FileNotFoundError) and reader not in self._seen
            section = ABSENT if never_there else unknown(f"cannot read {cause(error)}")
        except Unreadable as error:
            section = unknown(str(error))
        except Exception as error:
            log.debug("reading %s failed", reader.features[0], exc_info=True)
            section = unknown(f"reading failed with {error!r}; please report this with a snapshot")
        else:
            self._seen.add(reader)
            if reader.once and not any(feature.unread for feature in features.values()):
                self._settled[reader] = settings.kconfig_file
            return {name: ok(feature) for name, feature in features.items()}
        return dict.fromkeys(reader.features, section)

    async def _in_thread(self, key: object, work: Callable[[], T]) -> T:
        """A read that hangs in the kernel cannot be stopped, only left behind and not repeated."""
        stuck = Unreadable(
            f"a read has hung for over {READ_TIMEOUT}s; check this node's kernel log"
        )
        if key in self._running and not self._running[key].done():
            raise stuck
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        self._running[key] = future

        def run() -> None:
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        waiting = asyncio.wrap_future(future)
        try:
            await asyncio.wait([waiting], timeout=READ_TIMEOUT)
            if not waiting.done():
                raise stuck
            return waiting.result()
        finally:
            waiting.cancel()


def run_reader(reader: Reader, host: Host, settings: Settings) -> dict[str, Feature]:
    if reader.needs and not host.names_if_any(reader.needs):
        raise Unreadable(f"/{reader.needs} is missing or empty; check how the host is mounted")
    return dict(reader.read(host, settings))
