"""What can be said of hardware in which no check fails. It is `ok` only if it was seen."""

from collections.abc import Collection, Sequence

from nodefacts_core.facts.model import Code, Section
from nodefacts_core.health.baseline import Baseline
from nodefacts_core.health.checks import Level
from nodefacts_core.health.faults import EXPECT, Fault
from nodefacts_core.health.life import State
from nodefacts_core.health.reading import Reading
from nodefacts_core.health.vendor import Outage, Unreadable
from nodefacts_core.health.verdicts import Hardware, Status, Verdict, hardware_of
from nodefacts_core.health.waits import Wait

_UNCONFIRMED = Verdict(Status.PENDING, "a fault has yet to be confirmed")


def of_gpus(
    reading: Reading,
    baseline: Baseline,
    counted: Collection[str],
    log: Section,
    unsure: Sequence[Fault],
) -> Verdict | None:
    """`counted` names the vendors whose GPUs could be counted."""
    if not (vendors := reading.vendors_with_gpus(baseline)):
        return None
    judged = [vendor for vendor in vendors if not _is_turned_off(vendor.unreadable)]
    for vendor in judged or vendors:
        if vendor.unreadable:
            return _unread(vendor.unreadable)
        if vendor.is_driver_unloaded:
            return Verdict(Status.UNKNOWN, "the driver has none of the GPUs that are on PCI")
        do_all_answer = all(gpu in vendor.answering for gpu in baseline.of(vendor.name))
        if vendor.name not in counted and not do_all_answer:
            return Verdict(Status.UNKNOWN, "the GPUs cannot be counted now")
    if reading.nvidia.is_read_in_part:
        return Verdict(Status.UNKNOWN, "the whole output of `nvidia-smi -q` is not recorded")
    if log.is_awaited:
        return Verdict(Status.PENDING, "the kernel log has not been read yet")
    # A failure that the next readings will decide keeps a node from becoming `ok` meanwhile.
    for fault in _failures(unsure, Hardware.GPU):
        if fault.state is State.SUSPECTED and fault.wait in (Wait.POLL, Wait.CONFIRM):
            return _UNCONFIRMED
    if _may_fall_short(unsure, Hardware.GPU):
        return _UNCONFIRMED
    first, *_ = judged
    return Verdict(Status.OK, first.well_because)


def of_ports(reading: Reading, baseline: Baseline, unsure: Sequence[Fault]) -> Verdict | None:
    if not (reading.ports.has_ports or baseline.ports):
        return None
    if reading.ports.unreadable:
        return _unread(reading.ports.unreadable)
    if _may_fall_short(unsure, Hardware.RDMA):
        return _UNCONFIRMED
    return Verdict(Status.OK, "no port that has been active is down or slower")


def is_read_whole(hardware: str, reading: Reading, log: Section, unsure: Sequence[Fault]) -> bool:
    """Whether this reading would have found any failure that this hardware has."""
    if _failures(unsure, hardware):
        return False
    if hardware == Hardware.RDMA:
        return reading.ports.is_read or _is_turned_off(reading.ports.unreadable)
    is_log_in = not log.pending or log.code is Code.TURNED_OFF
    vendors = reading.vendors_with_gpus(Baseline())
    return is_log_in and all(one.is_read_whole or _is_turned_off(one.unreadable) for one in vendors)


def _failures(faults: Sequence[Fault], hardware: str) -> list[Fault]:
    return [one for one in faults if one.level is Level.FAIL and hardware_of(one) == hardware]


def _may_fall_short(unsure: Sequence[Fault], hardware: str) -> bool:
    """A node that has never had the links or ports that are expected does not become `ok`."""
    return any(one.source == EXPECT for one in _failures(unsure, hardware))


def _is_turned_off(unreadable: Unreadable | None) -> bool:
    return unreadable is not None and unreadable.outage is Outage.TURNED_OFF


def _unread(unreadable: Unreadable) -> Verdict:
    is_awaited = unreadable.outage is Outage.AWAITED
    return Verdict(Status.PENDING if is_awaited else Status.UNKNOWN, unreadable.why)
