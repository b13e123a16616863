"""What health asks of each vendor of GPUs. The answers are in one module for each."""

from collections.abc import Collection, Iterable, Mapping
from enum import Enum, auto
from typing import NamedTuple, Protocol

from nodefacts_core.facts.model import Code, Facts, Section
from nodefacts_core.health.baseline import Baseline, Counts
from nodefacts_core.health.faults import Fault, Finding
from nodefacts_core.health.life import Signal
from nodefacts_core.health.record import Device
from nodefacts_core.health.sections import Boot


class Outage(Enum):
    # The answer is on its way, as during the first probe or a pause.
    AWAITED = auto()
    FAILED = auto()
    TURNED_OFF = auto()


class Unreadable(NamedTuple):
    outage: Outage
    why: str


def outage_of(section: Section) -> Outage:
    if section.code is Code.TURNED_OFF:
        return Outage.TURNED_OFF
    return Outage.AWAITED if section.is_awaited else Outage.FAILED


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

    def faults(self, baseline: Baseline, boot: Boot) -> Iterable[Finding]: ...

    def without_finding(self, fault: Fault) -> Signal:
        """Says why one of its faults is not among those found: CLEAN, UNREADABLE or OUT_OF_VIEW."""
