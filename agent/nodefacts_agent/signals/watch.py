"""All that one agent remembers about its machine's health."""

import math
import re
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress

from nodefacts_agent.host.reader import Host
from nodefacts_agent.nvml.features import sysfs_address
from nodefacts_agent.nvml.reading import Reading
from nodefacts_agent.nvml.runner import NoNvml, sections_of
from nodefacts_agent.nvml.states import recovery_action
from nodefacts_agent.signals.cards import CardHistory
from nodefacts_agent.signals.gpus import SETTLING, GpuHistory
from nodefacts_agent.signals.kernel_log import KernelLog
from nodefacts_agent.signals.ports import PortHistory
from nodefacts_agent.sources.base import Reader, Unreadable, single
from nodefacts_core.facts.model import Facts, Feature, Section, ok


class HealthWatch:
    def __init__(self, host: Host, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self.log = KernelLog(host, clock)
        self.gpus = GpuHistory()
        self._cards, self._ports = CardHistory(), PortHistory()
        self._uptime = math.inf

    def readers(self) -> Iterator[Reader]:
        yield single("health.pci", self._read_cards, mount="sys", on_wake=self._forget_cards)
        yield single("health.port", self._read_ports, mount="sys")

    def log_section(self, facts: Facts) -> Section:
        return self.log.section(has_gpu=bool(facts.instances("gpu.pci")))

    def after_probe(
        self, outcome: Reading | Unreadable, facts: Facts, started: float
    ) -> dict[str, Section]:
        """Return NVML's sections, and the kernel log's in the light of them."""
        sections = sections_of(outcome, facts)
        if isinstance(outcome, NoNvml):
            # Without a driver nothing shows whether an old Xid was mended long ago.
            self.gpus.interrupt()
        elif isinstance(outcome, Reading) and (states := sections["gpu.state"].feature):
            devices, driver = outcome.devices, outcome.driver_version
            is_starting = self._uptime - self.log.parser.driver_loaded_at < SETTLING
            sections["gpu.state"] = ok(self.gpus.add(states, devices, driver, is_starting, started))
            actions = {
                sysfs_address(device.pci_bus_id): recovery_action(device)
                for device in devices
                if device.pci_bus_id
            }
            self.log.xids.probed(actions, started)
        else:
            self.log.xids.probed({}, started)
        return sections | {"health.log": self.log_section(facts)}

    def _forget_cards(self, woken: Collection[str]) -> None:
        if "pci" in woken:
            self._cards.forget_devices()

    def _read_cards(self, host: Host) -> Feature:
        self._uptime = _uptime(host)
        return self._cards.read(host, self._clock())

    def _read_ports(self, host: Host) -> Feature:
        return self._ports.read(host, _uptime(host) < SETTLING, self._clock())


def _uptime(host: Host) -> float:
    with suppress(OSError):
        if seconds := re.match("[0-9]{1,12}", host.optional("proc/uptime") or ""):
            return int(seconds.group())
    return math.inf
