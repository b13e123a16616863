"""What a Node remembers of its hardware's health.

It is in two annotations. `baseline` is the same on like nodes, and `health` has all the rest.
"""

from enum import StrEnum
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from nodefacts_core.health.baseline import Baseline, read_baseline
from nodefacts_core.health.checks import CHECKS
from nodefacts_core.health.faults import NO_LINE, Fault, Time
from nodefacts_core.health.life import State

# The worst are kept.
MOST_FAULTS = 100
# The latest are kept.
MOST_ENDED = 50


class Machine(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a baseline is of. An empty field is not known."""

    product: str = ""
    # Some clouds give every size of machine the same DMI product.
    instance_type: str = ""
    gpu_model: str = ""
    # Another value starts no new baseline. It is kept so that the history can show an update.
    bios: str = ""


class Device(msgspec.Struct, frozen=True, array_like=True):
    """The device at one place of the baseline. An empty field is not known."""

    # For a port it is the adapter's GUID.
    uuid: str = ""
    serial: str = ""
    # A GPU's PCI device id, or a port's link layer.
    kind: str = ""
    # A GPU's VBIOS, or an adapter's firmware.
    firmware: str = ""
    # What the driver last called it: a GPU's index, or an adapter's name.
    name: str = ""


class Rise(msgspec.Struct, frozen=True, array_like=True):
    """A device, or a higher number for one, that has yet to last before it joins the baseline."""

    number: int
    since: Time


class Ending(StrEnum):
    """Why an episode is over."""

    RECOVERED = "recovered"
    RESET = "reset"
    REBOOTED = "rebooted"
    REPLACED = "replaced"
    ACCEPTED = "accepted"
    # Only the ledger has these two. Neither shows a repair.
    NODE_DELETED = "node-deleted"
    RECORD_LOST = "record-lost"


class Ended(msgspec.Struct, frozen=True):
    """An episode that is over. A master that has not seen its end learns of it from this."""

    fault: Fault
    at: Time
    why: Ending
    # The boot in which it was last open.
    boot: str = ""


class CardFailure(msgspec.Struct, frozen=True, array_like=True):
    """A failure of one card that asked for a reboot."""

    uuid: str
    at: Time
    boot: str
    episode: str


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
    ended: tuple[Ended, ...] = ()
    failures: tuple[CardFailure, ...] = ()
    # The sequence number of the last line of this boot's kernel log that was judged.
    line: int = NO_LINE
    paused_since: Time = 0
    is_pause_overdue: bool = False
    # The hardware that was degraded before the Node had a record, until it has been read whole.
    inherited: tuple[str, ...] = ()
    # The taints and False conditions that the Node had before its fault became unverified, or
    # before it was deleted. They have passed the gate once, so they return without it.
    lifted: tuple[str, ...] = ()

    def has_card(self, uuid: str) -> bool:
        return any(one.uuid == uuid for part in self.devices.values() for one in part.values())

    def device_of(self, fault: Fault) -> Device:
        """Returns the card that a fault is on, as far as it is still known."""
        for part in self.devices.values():
            for place, device in part.items():
                is_there = place.partition("/")[0] == fault.device
                if device.uuid == fault.uuid if fault.uuid else is_there:
                    return device
        return Device(fault.uuid, fault.serial)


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
    if not (record.faults or record.ended):
        return record
    # A later release may have recorded a check that this one does not have.
    known = (one for one in record.faults if one.check in CHECKS and one.state is not State.CLOSED)
    ended = [one for one in record.ended if one.fault.check in CHECKS]
    return replace(record, faults=tuple(known)[:MOST_FAULTS], ended=tuple(ended[-MOST_ENDED:]))


def write_record(record: Record) -> str:
    return msgspec.json.encode(record).decode()
