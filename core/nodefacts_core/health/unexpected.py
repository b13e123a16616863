"""The fault `unexpected`: what a node has never had, or has otherwise, than is expected of it.

What a node has had and lost is left to the checks of its baseline. They know how long to wait for
a switch or a driver to come back, and one loss should be one fault.
"""

from collections.abc import Iterator

from nodefacts_core.facts.model import Facts
from nodefacts_core.health.baseline import Baseline
from nodefacts_core.health.checks import Component, Level
from nodefacts_core.health.differences import Comparison, Difference, compare
from nodefacts_core.health.equipment import Equipment, FittedGpu, FittedPort, Presence, equipment_of
from nodefacts_core.health.expectation import Expectation
from nodefacts_core.health.fabric import is_joining
from nodefacts_core.health.faults import EXPECT, Fault, Finding, Weight, finding
from nodefacts_core.health.life import Signal
from nodefacts_core.health.reading import Reading
from nodefacts_core.health.sections import Boot
from nodefacts_core.health.trait_names import Trait
from nodefacts_core.health.waits import Wait

CHECK = "unexpected"
_OF_NICS = (Trait.PORTS, Trait.RATE, Trait.NIC_FIRMWARE)
# Only a GPU's driver shows these.
_OF_A_DRIVER = (Trait.GPU_MODEL, Trait.GPU_MEMORY, Trait.ECC, Trait.NVLINKS, Trait.VBIOS)
_COMPONENTS = {
    **dict.fromkeys((Trait.GPUS, *_OF_A_DRIVER), Component.GPU),
    **dict.fromkeys(_OF_NICS, Component.NIC),
    **dict.fromkeys((Trait.NVME, Trait.SSD, Trait.HDD), Component.DISK),
    Trait.MEMORY: Component.MEMORY,
    Trait.MACHINE: Component.MACHINE,
    Trait.BIOS: Component.MACHINE,
}
# These stand for the device of a fault that is not of exactly one.
_ALL = {
    Component.GPU: "GPUs",
    Component.NIC: "NICs",
    Component.DISK: "disks",
    Component.MEMORY: "memory",
    Component.MACHINE: "machine",
}


class Unexpected:
    """One reading of one node against its expectation, if it has one."""

    def __init__(
        self,
        expected: Expectation | None,
        facts: Facts,
        reading: Reading,
        baseline: Baseline,
        boot: Boot,
    ) -> None:
        self._reading, self._boot, self._compared = reading, boot, Comparison()
        if expected:
            self._compared = compare(_at_its_best(equipment_of(facts, reading), baseline), expected)

    def findings(self) -> Iterator[Finding]:
        for whole in self._compared.differences:
            for difference in _by_device(whole):
                component, devices = _COMPONENTS[difference.trait], difference.devices
                address = devices[0].address if len(devices) == 1 else ""
                found = finding(EXPECT, CHECK, address or _ALL[component], str(difference))
                found = found.changed(
                    component=component, subject=difference.trait.value, level=difference.level
                )
                yield self._allowing_for_training(found, difference.trait)

    def _allowing_for_training(self, found: Finding, trait: Trait) -> Finding:
        if trait is Trait.NVLINKS:
            gpu = self._reading.nvidia.states.get(found.fault.device)
            is_training = gpu is None or gpu.is_starting or gpu.is_training or is_joining(gpu)
        elif trait in (Trait.PORTS, Trait.RATE):
            is_training = self._reading.ports.is_training or self._boot.is_starting
        else:
            return found
        return found._replace(weight=Weight.HINT) if is_training else found.changed(wait=Wait.POLL)

    def without_finding(self, fault: Fault) -> Signal:
        if fault.subject not in self._compared.unknown:
            return Signal.CLEAN
        # No taint must keep away the pod that brings the driver.
        if fault.subject in _OF_NICS and not self._reading.ports.has_ports:
            return Signal.NO_DRIVER
        is_unloaded = any(vendor.is_driver_unloaded for vendor in self._reading.vendors)
        is_for_the_driver = fault.subject in _OF_A_DRIVER
        return Signal.NO_DRIVER if is_unloaded and is_for_the_driver else Signal.UNREADABLE


def _by_device(difference: Difference) -> list[Difference]:
    """A failure is given for each device that is there, so that no such device passes for well."""
    if difference.level is Level.FAIL and difference.trait is Trait.NVLINKS:
        return [difference._replace(devices=(one,)) for one in difference.devices]
    return [difference]


def _at_its_best(has: Equipment, baseline: Baseline) -> Equipment:
    """Returns the equipment with all the GPUs, links and ports that the baseline remembers."""
    if has.gpus is not None:
        had = dict(baseline.gpus)
        gpus = [_gpu_at_its_best(gpu, had.pop(gpu.address or gpu.name, 0)) for gpu in has.gpus]
        # A GPU at a new address may be one that the baseline still has at its old one.
        gone = list(had)[: max(len(baseline.gpus) - len(gpus), 0)]
        gpus += (FittedGpu("the GPU", address, Presence.UNSEEN) for address in gone)
        has = has._replace(gpus=tuple(gpus))
    if has.ports is not None:
        rates = dict(baseline.ports)
        ports = [
            _port_at_its_best(port, rates.pop(f"{port.address}/{port.number}", None))
            for port in has.ports
        ]
        for place, rate in rates.items():
            address, _, number = place.rpartition("/")
            ports.append(FittedPort(address, number, address, "ACTIVE", rate))
        has = has._replace(ports=tuple(ports))
    return has


def _gpu_at_its_best(gpu: FittedGpu, links: int) -> FittedGpu:
    if gpu.presence is Presence.LOST:
        return gpu._replace(presence=Presence.UNSEEN)
    return gpu if gpu.nvlinks is None else gpu._replace(nvlinks=max(gpu.nvlinks, links))


def _port_at_its_best(port: FittedPort, rate: int | None) -> FittedPort:
    if rate is None:
        return port
    return port._replace(state="ACTIVE", rate=max(rate, port.rate if port.is_active else 0))
