"""One look at a machine: the readers in a thread, and NVML in its child."""

import logging
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from nodefacts_agent.host.reader import Host
from nodefacts_agent.host.trees import SNAPSHOT_GPUS, Tree
from nodefacts_agent.nvml.fingerprint import driver_fingerprint
from nodefacts_agent.nvml.library import Finder
from nodefacts_agent.nvml.reading import Reading
from nodefacts_agent.nvml.runner import NoLibrary, Prober
from nodefacts_agent.reading.threads import Threads
from nodefacts_agent.signals.watch import HealthWatch
from nodefacts_agent.sources import FILE_SOURCES
from nodefacts_agent.sources.base import Absent, Reader, Unreadable, cause
from nodefacts_core.base.once import Once
from nodefacts_core.facts.catalog import SOURCES
from nodefacts_core.facts.devices import is_tegra
from nodefacts_core.facts.model import ABSENT, Facts, Feature, Section, ok, unknown
from nodefacts_core.facts.settings import Settings

log = logging.getLogger(__name__)

T = TypeVar("T")
_Features = Mapping[str, Feature]


@dataclass(frozen=True)
class Machine:
    tree: Tree
    live: bool
    find_nvml: Finder
    name: str = ""
    # Says where the library was looked for.
    places_searched: Callable[[Host], str] | None = None
    # Cheap to read, and different whenever NVML is known to answer differently.
    nvml_fingerprint: Callable[[Host], object] = driver_fingerprint
    # The file on the host that names the machine's model, in place of DMI.
    machine_type_file: str = ""

    def host(self) -> Host:
        return Host(self.tree, self.live, self.name, self.machine_type_file)


class Scanner:
    """Remembers what its readers have found, so that it can skip what cannot have changed."""

    def __init__(self, machine: Machine, new_host: Callable[[], Host] | None = None) -> None:
        self._machine = machine
        self._new_host = new_host or machine.host
        self.health = HealthWatch(machine.host())
        sources = (*FILE_SOURCES, self.health.readers)
        self._readers = [reader for source in sources for reader in source()]
        self._prober = Prober()
        self._threads = Threads()
        self._has_answered: set[Reader] = set()
        # For each reader that is fixed until a reboot and was read whole: the value of its setting.
        self._read_with: dict[Reader, object] = {}
        # What each reader's `skip_while_unchanged` folder listed before its last whole read.
        self._listed: dict[Reader, list[str]] = {}
        # The `never_empty` folders that have had entries.
        self._filled: set[str] = set()
        # This is read anew whenever the source gpu is.
        self.nvml_fingerprint: object = None
        self._said = Once()

    async def read_files(
        self, sources: Collection[str], settings: Settings, polled: Collection[str] = ()
    ) -> dict[str, Section]:
        """Of the sources that are only `polled`, the devices that look the same are left out."""
        host, wanted = self._new_host(), {*sources, *polled}
        jobs: dict[Reader | str, Callable[[], _Features | None]] = {}
        if "gpu" in wanted:
            jobs["driver"] = partial(self._read_nvml_fingerprint, host)
        for reader in self._readers:
            reader.on_wake(sources)
            if reader.source in wanted and self._is_due(reader, settings):
                is_woken = reader.source in sources
                jobs[reader] = partial(self._read_unless_same, reader, host, settings, is_woken)
        outcomes = await self._threads.run(jobs)
        sections: dict[str, Section] = {}
        for reader in self._readers:
            if (outcome := outcomes.get(reader)) is not None:
                sections |= self._sections(reader, outcome, settings)
        return sections

    async def read_nvml(self, facts: Facts, settings: Settings) -> Reading | Unreadable:
        machine, has_gpu = self._machine, bool(facts.instances("gpu.pci")) or is_tegra(facts)
        try:
            launch = await self._in_thread(partial(machine.find_nvml, machine.host(), has_gpu))
            if isinstance(launch, Exception):
                raise launch
            return await self._prober.read(launch, settings.probe_timeout, self.nvml_fingerprint)
        except NoLibrary as error:
            if machine.places_searched is None:
                return error
            places = await self._in_thread(partial(machine.places_searched, machine.host()))
            return NoLibrary(f"{error} {places}")
        except Unreadable as error:
            return error
        except OSError as error:
            return Unreadable(f"cannot look for NVML: {cause(error)}")

    async def read_files_and_log(self, settings: Settings) -> Facts:
        """Read all but NVML once, for a command that does not follow the kernel log."""
        facts = Facts(await self.read_files(SOURCES, settings))
        if settings.wants("health.log"):
            self.health.log.read_all()
            facts |= self.health.log_sections(facts)
        return facts

    async def read_everything(self, settings: Settings) -> Facts:
        facts = await self.read_files_and_log(settings)
        if settings.wants("gpu.device"):
            started = time.monotonic()
            facts |= self.health.after_probe(await self.read_nvml(facts, settings), facts, started)
        return Facts({name: facts[name] for name in sorted(facts) if settings.wants(name)})

    async def _in_thread(self, look_for_nvml: Callable[[], T]) -> T | Exception:
        outcomes = await self._threads.run({"nvml": look_for_nvml})
        return outcomes["nvml"]

    def _read_nvml_fingerprint(self, host: Host) -> None:
        self.nvml_fingerprint = self._machine.nvml_fingerprint(host)

    def _is_due(self, reader: Reader, settings: Settings) -> bool:
        if reader in self._read_with and self._read_with[reader] == reader.depends_on(settings):
            return False
        return settings.wants(reader.main_feature)

    def _read_unless_same(
        self, reader: Reader, host: Host, settings: Settings, is_woken: bool
    ) -> _Features | None:
        if not (folder := reader.skip_while_unchanged):
            return self._read(reader, host, settings)
        before, names = self._listed.pop(reader, None), host.names_if_any(folder)
        if names == before and not is_woken:
            self._listed[reader] = names
            return None
        try:
            features = self._read(reader, host, settings)
        except Absent:
            self._listed[reader] = names
            raise
        if _is_whole(features):
            self._listed[reader] = names
        return features

    def _read(self, reader: Reader, host: Host, settings: Settings) -> _Features:
        features = run_reader(reader, host, settings)
        # Looked at after the read, so that a folder that was emptied meanwhile is caught too.
        if reader.never_empty and host.names_if_any(reader.never_empty):
            self._filled.add(reader.never_empty)
        elif reader.never_empty in self._filled:
            raise Unreadable(f"/{reader.never_empty} has become empty; check how /sys is mounted")
        return features

    def _sections(
        self, reader: Reader, outcome: _Features | Exception, settings: Settings
    ) -> dict[str, Section]:
        if isinstance(outcome, Exception):
            return dict.fromkeys(reader.features, self._failed(reader, outcome))
        self._has_answered.add(reader)
        if reader.fixed_until_reboot and _is_whole(outcome):
            self._read_with[reader] = reader.depends_on(settings)
        return {name: ok(feature) for name, feature in outcome.items()}

    def _failed(self, reader: Reader, error: Exception) -> Section:
        if isinstance(error, Absent):
            if reader.never_vanishes and reader in self._has_answered:
                return unknown("its files have vanished; check how the host is mounted")
            if str(error) and self._said.is_new(str(error)):
                log.info("%s", error)
            return ABSENT
        if isinstance(error, OSError):
            # A kernel interface may never have existed, but it does not go away.
            never_there = isinstance(error, FileNotFoundError) and reader not in self._has_answered
            return ABSENT if never_there else unknown(f"cannot read {cause(error)}")
        if isinstance(error, Unreadable):
            return unknown(str(error))
        log.debug("reading %s failed", reader.main_feature, exc_info=error)
        return unknown(f"reading failed with {error!r}; please report this with a snapshot")


def _is_whole(features: _Features) -> bool:
    return not any(feature.unread for feature in features.values())


def run_reader(reader: Reader, host: Host, settings: Settings) -> _Features:
    if reader.mount and not _is_mounted(host, reader.mount):
        raise Unreadable(f"/{reader.mount} is missing or empty; check how the host is mounted")
    return reader.read(host, settings)


def _is_mounted(host: Host, folder: str) -> bool:
    if host.names_if_any(folder):
        return True
    # A snapshot holds only the files that were read, which may be none of /etc.
    return folder == "etc" and not host.live and host.is_file(SNAPSHOT_GPUS)
