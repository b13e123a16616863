"""What health asks of each vendor of GPUs. The answers are in one module for each."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple, Protocol

from nodefacts_core.facts.model import Code, Facts, Section
from nodefacts_core.health.baseline import Baseline, Counts
from nodefacts_core.health.checks import Level
from nodefacts_core.health.faults import Fault, Finding, Weight
from nodefacts_core.health.life import Signal
from nodefacts_core.health.record import Device
from nodefacts_core.health.sections import Boot
from nodefacts_core.health.waits import Wait


class Outage(Enum):
    # The answer is on its way, as during the first probe or a pause.
    AWAITED = auto()
    FAILED = auto()
    TURNED_OFF = auto()
    NOT_RECORDED = auto()


class Unreadable(NamedTuple):
    outage: Outage
    why: str


def outage_of(section: Section) -> Outage:
    if section.code is Code.TURNED_OFF:
        return Outage.TURNED_OFF
    if section.code is Code.NOT_RECORDED:
        return Outage.NOT_RECORDED
    return Outage.AWAITED if section.is_awaited else Outage.FAILED


def without_driver(
    lost: Finding, baseline: Baseline, has_worked: bool, has_working_twin: bool
) -> Iterator[Finding]:
    """Judges a card that has no driver. The driver declines models that it does not support."""
    if has_worked or (has_working_twin and not baseline.is_accepted):
        # A card passes through having no driver on its way to vfio.
        yield lost.changed(wait=Wait.CONFIRM)
    elif not baseline.is_accepted:
        detail = f"the card at {lost.fault.device} has no driver, which may not support its model"
        yield Finding(lost.changed(detail=detail, level=Level.WARN).fault, Weight.HINT)


class VendorHealth(Protocol):
    """One reading of one vendor's GPUs. Like nodes share it, so it holds no serial number."""

    # It names the vendor's part of the baseline, and the source of the faults from its driver.
    name: str
    # Whether PCI or the driver shows any of its GPUs.
    has_gpus: bool
    # Why the driver's answers are missing. It is None if they are in, or if none is needed.
    unreadable: Unreadable | None
    # Whether the driver has answered every question that a check has.
    is_read_whole: bool
    # PCI has its GPUs, and no driver has any of them.
    is_driver_unloaded: bool
    # The cards that have no driver.
    driverless: Collection[str]
    # The GPUs that the driver lists now, and its name for their model.
    answering: Collection[str]
    model: str
    # The links that are up, of the GPUs that can be judged by them. None is no reading.
    links: Counts | None
    # The addresses that have turned out to be no physical GPU.
    virtual: Collection[str]
    # What the verdict `ok` rests on, for people.
    well_because: str

    def present(self, was_on_pci: bool) -> Mapping[str, str] | None:
        """Returns each GPU's PCI device id by its address, or None if they cannot be counted."""

    def identities(self, facts: Facts) -> Mapping[str, Device]:
        """Returns each GPU that answers, with its UUID and serial number from the node's facts."""

    def faults(self, baseline: Baseline, boot: Boot, worked: Collection[str]) -> Iterable[Finding]:
        """`worked` names the cards that the driver has listed at some time."""

    def works(self, device: str) -> Signal:
        """Says whether a card works that the driver could not start. PRESENT is a no."""

    def without_finding(self, fault: Fault) -> Signal:
        """Says why one of its faults is not among those found: CLEAN, UNREADABLE or OUT_OF_VIEW."""
