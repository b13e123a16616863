"""The fault `unexpected`: what a node has never had, or has otherwise, than is expected of it.

What a node has had and lost is left to the checks of its baseline. They know how long to wait for
a switch or a driver to come back, and one loss should be one fault.
"""

from collections.abc import Collection, Iterable, Iterator

from nodefacts_core.facts.model import Facts
from nodefacts_core.health.baseline import Baseline
from nodefacts_core.health.checks import Component, Level
from nodefacts_core.health.comparing import compare
from nodefacts_core.health.differences import LOST, Comparison, Difference
from nodefacts_core.health.equipment import (
    ACTIVE,
    SOME_GPU,
    Equipment,
    FittedGpu,
    FittedPort,
    Presence,
    equipment_of,
)
from nodefacts_core.health.expectation import Expectation
from nodefacts_core.health.fabric import is_joining
from nodefacts_core.health.faults import EXPECT, Fault, Finding, Weight, finding
from nodefacts_core.health.life import Signal
from nodefacts_core.health.reading import Reading
from nodefacts_core.health.sections import Boot
from nodefacts_core.health.trait_names import Trait
from nodefacts_core.health.verdicts import Hardware, hardware_of
from nodefacts_core.health.waits import Wait

CHECK = "unexpected"
_OF_PORTS = (Trait.PORTS, Trait.RATE)
_OF_NICS = (*_OF_PORTS, Trait.LINK_LAYER, Trait.NIC_FIRMWARE)
# Only a GPU's driver shows these.
_OF_A_DRIVER = (
    Trait.GPU_MODEL,
    Trait.GPU_MEMORY,
    Trait.ECC,
    Trait.NVLINKS,
    Trait.CLIQUE,
    Trait.VBIOS,
)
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
        of_other_checks: Iterable[Finding],
    ) -> None:
        self._reading, self._boot, self._compared = reading, boot, Comparison()
        if expected is None:
            return
        faults = (one.fault for one in of_other_checks if one.fault.level is Level.FAIL)
        lost = {fault.device for fault in faults if fault.check == "gpu-lost"}
        has = _at_its_best(equipment_of(facts, reading), baseline, lost)
        self._compared = compare(has, expected)
        if reading.ports.unseen_cards and has.ports is not None:
            self._allow_for_unseen_cards(
                has._replace(ports=_with_unseen(has.ports, reading)), expected
            )

    def _allow_for_unseen_cards(self, hoped: Equipment, expected: Expectation) -> None:
        """A shortfall that such cards could make up is not known to be one."""
        compared = compare(hoped, expected)
        certain = {one.trait for one in compared.differences}
        compared.unknown |= {one.trait for one in self._compared.differences} - certain
        self._compared = compared

    def findings(self, shown_ok: Collection[Hardware]) -> Iterator[Finding]:
        """`shown_ok` is the hardware that the Node calls `ok` now."""
        for difference in self._compared.differences:
            component = _COMPONENTS[difference.trait]
            device = _address_of(difference) or _ALL[component]
            found = finding(EXPECT, CHECK, device, str(difference)).changed(
                component=component, subject=difference.trait.value, level=difference.level
            )
            if self._may_be_training(difference):
                yield found._replace(weight=Weight.HINT)
            else:
                is_ok = hardware_of(found.fault) in shown_ok
                yield found.changed(wait=_wait_for(difference, is_ok))

    def _may_be_training(self, difference: Difference) -> bool:
        if difference.trait is Trait.NVLINKS:
            gpus = self._reading.nvidia.states.values()
            return any(gpu.is_starting or gpu.is_training or is_joining(gpu) for gpu in gpus)
        are_ports_training = self._reading.ports.is_training or self._boot.is_starting
        return difference.trait in _OF_PORTS and are_ports_training

    def without_finding(self, fault: Fault) -> Signal:
        """No taint must keep away the pod that brings a driver, so its absence is told apart."""
        if fault.subject not in self._compared.unknown:
            return Signal.REPAIRED
        if fault.subject in _OF_NICS:
            lacks_driver = self._reading.ports.lacks_a_driver
        else:
            is_unloaded = any(vendor.is_driver_unloaded for vendor in self._reading.vendors)
            lacks_driver = is_unloaded and fault.subject in _OF_A_DRIVER
        return Signal.NO_DRIVER if lacks_driver else Signal.UNREADABLE


def _wait_for(difference: Difference, is_ok: bool) -> Wait:
    if any(one.value == LOST for one in difference.devices):
        # A card passes through having no driver on its way to vfio.
        return Wait.CONFIRM
    # Links come up one by one when a new node gets its driver. On a node that is `ok` the gate
    # does the waiting, and must see all that one edit fails at the same time.
    has_links = difference.trait in (Trait.NVLINKS, *_OF_PORTS)
    return Wait.POLL if has_links and not is_ok else Wait.NONE


def _address_of(difference: Difference) -> str:
    """A shortfall is of no one device, so it stays one fault while they are mended in turn."""
    if difference.level is Level.FAIL or len(difference.devices) != 1:
        return ""
    (device,) = difference.devices
    return device.address


def _at_its_best(has: Equipment, baseline: Baseline, lost: Collection[str]) -> Equipment:
    """Returns the equipment with all that the baseline remembers, and with the `lost` GPUs."""
    if has.gpus is not None:
        had = dict(baseline.gpus)
        gpus = [_gpu_at_its_best(g, had.pop(g.address or g.name, 0), lost) for g in has.gpus]
        # A GPU at a new address may be one that the baseline still has at its old one.
        gone = list(had)[: max(len(baseline.gpus) - len(gpus), 0)]
        gpus += (FittedGpu(SOME_GPU, address, Presence.UNSEEN) for address in gone)
        has = has._replace(gpus=tuple(gpus))
    if has.ports is not None:
        rates = dict(baseline.ports)
        ports = [_port_at_its_best(port, rates.pop(port.place, None)) for port in has.ports]
        for place, rate in rates.items():
            address, _, number = place.rpartition("/")
            ports.append(FittedPort(address, number, address, ACTIVE, rate))
        has = has._replace(ports=tuple(ports))
    return has


def _gpu_at_its_best(gpu: FittedGpu, links: int, lost: Collection[str]) -> FittedGpu:
    if gpu.presence is Presence.LOST and gpu.address in lost:
        return gpu._replace(presence=Presence.UNSEEN)
    return gpu if gpu.nvlinks is None else gpu._replace(nvlinks=max(gpu.nvlinks, links))


def _port_at_its_best(port: FittedPort, rate: int | None) -> FittedPort:
    if rate is not None:
        return port._replace(state=ACTIVE, rate=max(rate, port.rate if port.is_active else 0))
    # A dead port may go round several states, each of which would cost a write.
    return port if port.is_active else port._replace(state="DOWN")


def _with_unseen(ports: tuple[FittedPort, ...], reading: Reading) -> tuple[FittedPort, ...]:
    """Gives one active port, of no known rate, to each card that shows none and may well work."""
    known = {port.address for port in ports}
    unseen = (address for address in reading.ports.unseen_cards if address not in known)
    return (*ports, *(FittedPort(address, "1", address, ACTIVE, 0) for address in unseen))
