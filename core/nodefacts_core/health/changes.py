"""What has happened to a machine between two records: a boot, another card, or new firmware."""

from collections.abc import Collection, Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

from nodefacts_core.health.episodes import Turn
from nodefacts_core.health.faults import PORTS
from nodefacts_core.health.machine import Identities
from nodefacts_core.health.record import Device


class Happening(StrEnum):
    REBOOT = "reboot"
    SWAP = "swap"
    FIRMWARE = "firmware"


class HardwareChange(NamedTuple):
    what: Happening
    subject: str
    before: str | None
    after: str | None


def changes_of(turn: Turn, seen: Identities) -> Iterator[HardwareChange]:
    """`seen` has the devices that answer now, whether or not the baseline has them."""
    before, after = turn.before, turn.after
    if turn.is_new_boot and before.boot:
        yield HardwareChange(Happening.REBOOT, "boot id", before.boot[:8], after.boot[:8])
    if before.machine.bios not in ("", after.machine.bios):
        yield HardwareChange(Happening.FIRMWARE, "BIOS", before.machine.bios, after.machine.bios)
    for part, had in before.devices.items():
        if had != (has := after.devices.get(part, {})):
            noun = "adapter" if part == PORTS else "GPU"
            answering = {one.uuid for one in seen.get(part, {}).values()}
            yield from _of_cards(noun, _by_card(had), _by_card(has), answering)


def _by_card(devices: Mapping[str, Device]) -> dict[str, Device]:
    """The ports of one adapter are one card."""
    return {place.partition("/")[0]: one for place, one in devices.items() if one.uuid}


def _of_cards(
    noun: str, had: Mapping[str, Device], has: Mapping[str, Device], answering: Collection[str]
) -> Iterator[HardwareChange]:
    """A card that only has another address is no change, and neither is a first reading."""
    if not had:
        return
    earlier = {one.uuid: one for one in had.values()}
    # A card that answers is not gone, since `accept` also drops an adapter whose ports are down.
    present = {one.uuid for one in has.values()}.union(answering)
    gone = {place: _title(one) for place, one in had.items() if one.uuid not in present}
    come = {place: _title(one) for place, one in has.items() if one.uuid not in earlier}
    for place in sorted({*gone, *come}):
        yield HardwareChange(Happening.SWAP, f"{noun} {place}", gone.get(place), come.get(place))
    for place, device in has.items():
        was = earlier.get(device.uuid, device).firmware
        if was not in ("", device.firmware):
            yield HardwareChange(Happening.FIRMWARE, f"{noun} {place}", was, device.firmware)


def _title(device: Device) -> str:
    return f"{device.uuid} ({device.serial})" if device.serial else device.uuid
