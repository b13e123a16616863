"""What a Node remembers of its hardware's health.

It is in two annotations. `baseline` is the same on like nodes, and `health` has all the rest.
"""

from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from nodefacts_core.health.baseline import Baseline, read_baseline
from nodefacts_core.health.checks import CHECKS
from nodefacts_core.health.faults import NO_LINE, Fault, Time
from nodefacts_core.health.life import State

# The worst are kept.
MOST_FAULTS = 100


class Machine(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a baseline is of. An empty field is not known."""

    product: str = ""
    # Some clouds give every size of machine the same DMI product.
    instance_type: str = ""
    gpu_model: str = ""


class Device(msgspec.Struct, frozen=True, array_like=True):
    """The device at one place of the baseline. An empty field is not known."""

    # For a port it is the adapter's GUID.
    uuid: str = ""
    serial: str = ""
    # A GPU's PCI device id, or a port's link layer.
    kind: str = ""


class Rise(msgspec.Struct, frozen=True, array_like=True):
    """A device, or a higher number for one, that has yet to last before it joins the baseline."""

    number: int
    since: Time


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    v: Literal[1]
    machine: Machine = Machine()
    boot: str = ""
    # When that boot was first seen, if the record is older than it.
    boot_seen: Time = 0
    # These are by the part of the baseline, and by the name that a device has there.
    devices: dict[str, dict[str, Device]] = {}
    rises: dict[str, dict[str, Rise]] = {}
    # The parts of the baseline whose first complete reading is still to come.
    unread: tuple[str, ...] = ()
    faults: tuple[Fault, ...] = ()
    # The sequence number of the last line of this boot's kernel log that was judged.
    line: int = NO_LINE
    paused_since: Time = 0
    is_pause_overdue: bool = False
    # The hardware that was degraded before the Node had a record, until it has been read whole.
    inherited: tuple[str, ...] = ()
    # The taints and False conditions that the Node had before its fault became unverified, or
    # before it was deleted. They have passed the gate once, so they return without it.
    lifted: tuple[str, ...] = ()


class Stored(NamedTuple):
    """The values of the two annotations."""

    baseline: str | None = None
    health: str | None = None


class Past(NamedTuple):
    baseline: Baseline
    # It is None on a Node that has none yet.
    record: Record | None


_DECODER = msgspec.json.Decoder(Record)


def read_past(stored: Stored) -> Past:
    return Past(read_baseline(stored.baseline), read_record(stored.health))


def read_record(text: str | None) -> Record | None:
    """One that was edited into nonsense counts as none."""
    if not text:
        return None
    try:
        record = _DECODER.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return None
    if not record.faults:
        return record
    # A later release may have recorded a check that this one does not have.
    known = (one for one in record.faults if one.check in CHECKS and one.state is not State.CLOSED)
    return replace(record, faults=tuple(known)[:MOST_FAULTS])


def write_record(record: Record) -> str:
    return msgspec.json.encode(record).decode()
