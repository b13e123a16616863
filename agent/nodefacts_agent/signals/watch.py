"""All that one agent remembers about its machine's health."""

import math
import time
from collections.abc import Callable, Collection, Iterator

from nodefacts_agent.host.reader import Host
from nodefacts_agent.nvml.features import sysfs_address
from nodefacts_agent.nvml.reading import Reading
from nodefacts_agent.nvml.runner import NoNvml, sections_of
from nodefacts_agent.nvml.states import recovery_action
from nodefacts_agent.signals.boot import boot_id, uptime
from nodefacts_agent.signals.cards import CardHistory
from nodefacts_agent.signals.gpus import GpuHistory, Start
from nodefacts_agent.signals.kernel_log import KernelLog
from nodefacts_agent.signals.ports import PortHistory
from nodefacts_agent.sources.adapters import Adapters
from nodefacts_agent.sources.base import Reader, Unreadable, single
from nodefacts_core.facts.model import ABSENT, Facts, Feature, Section, ok
from nodefacts_core.health.waits import TRAINING_SECONDS


class HealthWatch:
    def __init__(self, host: Host, clock: Callable[[], float] = time.monotonic) -> None:
        self._host, self._clock = host, clock
        self.log = KernelLog(host, clock)
        self.gpus = GpuHistory()
        adapters = Adapters()
        self._cards, self._ports = CardHistory(adapters), PortHistory(adapters)
        self._uptime = math.inf

    def readers(self) -> Iterator[Reader]:
        yield single("health.pci", self._read_cards, mount="sys", on_wake=self._forget_cards)
        yield single("health.port", self._read_ports, mount="sys")

    def log_sections(self, facts: Facts) -> dict[str, Section]:
        """The two go together, since the log's lines are numbered within one boot."""
        boot = {}
        if identifier := boot_id(Host(self._host.tree)):
            boot["id"] = identifier
        if self._uptime < TRAINING_SECONDS:
            boot["starting"] = "true"
        if (loaded := self.log.xids.driver_line) and loaded.boot == identifier:
            boot["driver_line"] = str(loaded.sequence)
        if self.log.error:
            boot["log"] = "unread"
        has_amd = any(one.get("vendor") == "amd" for one in facts.instances("accelerator.device"))
        return {
            "health.boot": ok(Feature(attributes=boot)) if boot else ABSENT,
            "health.log": self.log.section(has_gpu=has_amd or bool(facts.instances("gpu.pci"))),
        }

    def after_probe(
        self, outcome: Reading | Unreadable, facts: Facts, started: float
    ) -> dict[str, Section]:
        """Return NVML's sections, and the kernel log's in the light of them."""
        sections = sections_of(outcome, facts)
        if isinstance(outcome, NoNvml):
            self.gpus.interrupt()
        elif isinstance(outcome, Reading) and (states := sections["gpu.state"].feature):
            devices, driver = outcome.devices, outcome.driver_version
            sections["gpu.state"] = ok(
                self.gpus.add(states, devices, driver, self._start(), started)
            )
            actions = {
                sysfs_address(device.pci_bus_id): recovery_action(device)
                for device in devices
                if device.pci_bus_id
            }
            self.log.xids.probed(actions, started)
        return sections | self.log_sections(facts)

    def _start(self) -> Start:
        if self._uptime - self.log.driver_loaded_at >= TRAINING_SECONDS:
            return Start.LONG_AGO
        return Start.DRIVER if self.log.driver_loaded_at else Start.MACHINE

    def _forget_cards(self, woken: Collection[str]) -> None:
        if "pci" in woken:
            self._cards.forget_devices()

    def _read_cards(self, host: Host) -> Feature:
        self._uptime = uptime(host)
        return self._cards.read(host, self._clock())

    def _read_ports(self, host: Host) -> Feature:
        return self._ports.read(host, uptime(host) < TRAINING_SECONDS, self._clock())
