"""One look at a machine: the readers in a thread, and NVML in its child."""

import logging
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

from nodefacts_agent.host.reader import Host
from nodefacts_agent.host.trees import SNAPSHOT_GPUS, Tree
from nodefacts_agent.nvml.library import Finder
from nodefacts_agent.nvml.reading import Reading
from nodefacts_agent.nvml.runner import NoLibrary, Prober
from nodefacts_agent.nvml.signs import driver_signs
from nodefacts_agent.reading.threads import Threads
from nodefacts_agent.signals.watch import HealthWatch
from nodefacts_agent.sources import READERS
from nodefacts_agent.sources.base import Absent, Reader, Unreadable, cause
from nodefacts_core.base.once import Once
from nodefacts_core.facts.catalog import SOURCES
from nodefacts_core.facts.gpus import is_tegra
from nodefacts_core.facts.model import ABSENT, Facts, Feature, Section, ok, unknown
from nodefacts_core.facts.settings import Settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Machine:
    tree: Tree
    live: bool
    find_nvml: Finder
    name: str = ""
    # Says where the library was looked for.
    places_searched: Callable[[Host], str] | None = None
    # Cheap to read, and different whenever NVML is known to answer differently.
    nvml_signs: Callable[[Host], object] = driver_signs

    def host(self) -> Host:
        return Host(self.tree, self.live)


class Scanner:
    """Remembers what need not be read again, since only a reboot changes it."""

    def __init__(self, machine: Machine, new_host: Callable[[], Host] | None = None) -> None:
        self._machine = machine
        self._new_host = new_host or machine.host
        self._prober = Prober()
        self._threads = Threads()
        self._settled: dict[Reader, str] = {}
        self._seen: set[Reader] = set()
        self._filled: set[str] = set()
        # What each reader's watched folder listed before its last whole read.
        self._listed: dict[Reader, list[str]] = {}
        # As of the last read of the source gpu.
        self.nvml_signs: object = None
        self._said = Once()
        self.health = HealthWatch(machine.host())

    async def read_files(
        self, sources: Collection[str], settings: Settings, polled: Collection[str] = ()
    ) -> dict[str, Section]:
        """Of the sources that are only `polled`, the devices that look the same are left out."""
        wanted = {*sources, *polled}
        if "pci" in sources:
            self.health.forget_devices()
        readers = [
            reader
            for reader in (*READERS, *self.health.readers)
            if reader.source in wanted
            and settings.wants(reader.main_feature)
            and self._settled.get(reader) != settings.kconfig_file
        ]
        sections: dict[str, Section] = {}
        host = self._new_host()
        jobs = {
            reader: partial(self._read_if_due, reader, host, settings, reader.source in sources)
            for reader in readers
        }
        for reader, outcome in (await self._threads.run(jobs)).items():
            if outcome is not None:
                sections |= self._sections(reader, outcome, settings)
        if "system" in sources and settings.wants("system.name"):
            name = self._machine.name
            sections["system.name"] = ok(Feature(attributes={"nodename": name})) if name else ABSENT
        return sections

    async def read_nvml(self, facts: Facts, settings: Settings) -> Reading | Unreadable:
        machine, has_gpu = self._machine, bool(facts.instances("gpu.pci")) or is_tegra(facts)
        try:
            find = partial(machine.find_nvml, machine.host(), has_gpu)
            if isinstance(launch := (await self._threads.run({"nvml": find}))["nvml"], Exception):
                raise launch
            return await self._prober.read(launch, settings.probe_timeout)
        except NoLibrary as error:
            return await self._with_places(error)
        except Unreadable as error:
            return error
        except OSError as error:
            return Unreadable(f"cannot look for NVML: {cause(error)}")

    async def _with_places(self, error: NoLibrary) -> NoLibrary:
        if (describe := self._machine.places_searched) is None:
            return error
        places = (await self._threads.run({"nvml": partial(describe, self._machine.host())}))[
            "nvml"
        ]
        return NoLibrary(f"{error} {places}")

    async def read_everything(self, settings: Settings) -> Facts:
        facts = Facts(await self.read_files(SOURCES, settings))
        if settings.wants("health.log"):
            self.health.log.read_all()
            self.health.log.close()
        if settings.wants("gpu.device"):
            started = time.monotonic()
            facts |= self.health.after_probe(await self.read_nvml(facts, settings), facts, started)
        # No later probe will show that an Xid was mended.
        self.health.log.xids.probed({}, time.monotonic())
        facts["health.log"] = self.health.log_section(facts)
        return Facts({name: facts[name] for name in sorted(facts) if settings.wants(name)})

    def _read_if_due(
        self, reader: Reader, host: Host, settings: Settings, is_woken: bool
    ) -> dict[str, Feature] | None:
        if reader.main_feature == "gpu.pci":
            self.nvml_signs = self._machine.nvml_signs(host)
        if not reader.watched:
            return self._read(reader, host, settings)
        before, names = self._listed.pop(reader, None), host.names_if_any(reader.watched)
        if names == before and not is_woken:
            self._listed[reader] = names
            return None
        try:
            features = self._read(reader, host, settings)
        except Absent:
            self._listed[reader] = names
            raise
        if not any(feature.unread for feature in features.values()):
            self._listed[reader] = names
        return features

    def _read(self, reader: Reader, host: Host, settings: Settings) -> dict[str, Feature]:
        features = run_reader(reader, host, settings)
        # Looked at after the read, so that a folder that was emptied meanwhile is caught too.
        if reader.listing and host.names_if_any(reader.listing):
            self._filled.add(reader.listing)
        elif reader.listing in self._filled:
            raise Unreadable(f"/{reader.listing} has become empty; check how /sys is mounted")
        return features

    def _sections(
        self, reader: Reader, outcome: dict[str, Feature] | Exception, settings: Settings
    ) -> dict[str, Section]:
        if isinstance(outcome, Exception):
            return dict.fromkeys(reader.features, self._failed(reader, outcome))
        self._seen.add(reader)
        if reader.once and not any(feature.unread for feature in outcome.values()):
            self._settled[reader] = settings.kconfig_file
        return {name: ok(feature) for name, feature in outcome.items()}

    def _failed(self, reader: Reader, error: Exception) -> Section:
        if isinstance(error, Absent):
            if reader.lasting and reader in self._seen:
                return unknown("its files have vanished; check how the host is mounted")
            if str(error) and self._said.is_new(str(error)):
                log.info("%s", error)
            return ABSENT
        if isinstance(error, OSError):
            # A kernel interface may never have existed, but it does not go away.
            never_there = isinstance(error, FileNotFoundError) and reader not in self._seen
            return ABSENT if never_there else unknown(f"cannot read {cause(error)}")
        if isinstance(error, Unreadable):
            return unknown(str(error))
        log.debug("reading %s failed", reader.main_feature, exc_info=error)
        return unknown(f"reading failed with {error!r}; please report this with a snapshot")


def run_reader(reader: Reader, host: Host, settings: Settings) -> dict[str, Feature]:
    if reader.needs and not _is_mounted(host, reader.needs):
        raise Unreadable(f"/{reader.needs} is missing or empty; check how the host is mounted")
    return dict(reader.read(host, settings))


def _is_mounted(host: Host, folder: str) -> bool:
    if host.names_if_any(folder):
        return True
    # A snapshot holds only the files that were read, which may be none of /etc.
    return folder == "etc" and not host.live and host.is_file(SNAPSHOT_GPUS)
