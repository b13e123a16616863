"""The next baseline, and the device at each of its places."""

from collections.abc import Collection, Mapping

from msgspec.structs import replace

from nodefacts_core.health.baseline import Baseline, Counts, bounded, links_part
from nodefacts_core.health.faults import LONGEST_NAME, PORTS
from nodefacts_core.health.ports import PortsHealth
from nodefacts_core.health.reading import Reading
from nodefacts_core.health.record import Device, Record, Rise
from nodefacts_core.health.sections import Link, Port
from nodefacts_core.health.vendor import VendorHealth
from nodefacts_core.health.waits import Timers, Wait

_UNKNOWN = Device()
_MOST_RISES = 64


def unread_parts(baseline: Baseline, reading: Reading) -> set[str]:
    """Returns the parts of which a baseline shows no reading."""
    parts = {PORTS} - baseline.parts.keys()
    for vendor in reading.vendors:
        if not baseline.of(vendor.name):
            parts.add(vendor.name)
        if not any(baseline.of(vendor.name).values()):
            parts.add(links_part(vendor.name))
    return parts


def _place_for(
    key: str, had: Counts, listed: Mapping[str, Port], layers: Mapping[str, str]
) -> str | None:
    """Returns the port of the baseline for which a new one may stand in.

    A reboot may renumber adapters, and a cable may be moved. But Ethernet is no InfiniBand rail.
    """

    def fits(old: str) -> bool:
        if had[old] > listed[key].rate or (old in listed and listed[old].link is Link.UP):
            return False
        if layers.get(key) and layers.get(old):
            return layers[key] == layers[old]
        return old not in listed

    return max(filter(fits, had), key=had.__getitem__, default=None)


def _updated(known: Device, seen: Device | None) -> Device:
    """A card whose firmware cannot be read now keeps the last version that could."""
    if seen is None:
        return known
    is_unread = seen.uuid == known.uuid and known.firmware and not seen.firmware
    return replace(seen, firmware=known.firmware) if is_unread else seen


class Census:
    """Takes one reading into the baseline.

    A part's first complete reading is taken as it is. After that the part grows only from what has
    lasted, since hardware that shows for a moment would be missed for ever.
    """

    def __init__(self, before: Baseline, record: Record, unread: set[str], timers: Timers) -> None:
        self._before, self._record, self._timers = before, record, timers
        self._parts: dict[str, Counts] = {}
        self.devices: dict[str, dict[str, Device]] = {}
        self.unread = unread
        self.rises: dict[str, dict[str, Rise]] = {}
        # Each vendor's GPUs, where they can be counted.
        self.present: dict[str, Collection[str]] = {}
        # The GPUs that have left the baseline, and the new address of each that another replaces.
        self.dropped: set[str] = set()
        self.moved: dict[str, str] = {}
        # The ports that the record has, and the baseline has no longer.
        self.dropped_ports: Collection[str] = ()
        # Another device may be about to take the place of these.
        self.may_be_moved: set[str] = set()

    @property
    def baseline(self) -> Baseline:
        parts = {part: counts for part, counts in self._parts.items() if counts}
        if parts == self._before.parts:
            return self._before
        return Baseline(parts, self._before.is_accepted)

    def count_gpus(self, vendor: VendorHealth, seen: Mapping[str, Device]) -> None:
        part, known = vendor.name, self._record.devices.get(vendor.name, {})
        present = vendor.present(was_on_pci=any(device.kind for device in known.values()))
        if present is None:
            self._keep(part)
            return
        self.present[part] = present.keys()
        if not (present or known or self._before.of(part)):
            self.unread -= {part, links_part(part)}
            return
        had = {a: links for a, links in self._before.of(part).items() if a not in vendor.virtual}
        if part in self.unread:
            had = dict.fromkeys(present, 0) | had
            self.unread.remove(part)
            if self._before.is_accepted:
                # A person has vouched for the cards that have no driver, so they are given up.
                known = {a: device for a, device in known.items() if a not in vendor.driverless}
        for address in sorted(present.keys() - had.keys()):
            self._add_gpu(address, had, present, vendor)
        for address in had.keys() & present.keys():
            # Another model has other links.
            if known.get(address, _UNKNOWN).kind not in ("", present[address]):
                had[address] = 0
        self._count_links(had, vendor)
        self._store(part, had)
        self.dropped |= known.keys() - had.keys() - self.moved.keys()
        self._name_gpus(part, present, seen, known)

    def _add_gpu(
        self, address: str, had: dict[str, int], present: Collection[str], vendor: VendorHealth
    ) -> None:
        """A GPU at a new address takes the place of a missing one. A reboot may renumber them."""
        missing = sorted(had.keys() - set(present))
        if missing and (address in vendor.answering or self._has_lasted(vendor.name, address, 0)):
            old, *_ = missing
            had[address] = had.pop(old)
            self.moved[old] = address
        elif missing:
            waiting = [old for old in missing if old not in self.may_be_moved]
            self.may_be_moved.update(waiting[:1])
        elif self._has_lasted(vendor.name, address, 0):
            had[address] = (vendor.links or {}).get(address, 0)

    def _count_links(self, had: dict[str, int], vendor: VendorHealth) -> None:
        part = vendor.name
        if vendor.links is None:
            self._keep_rises(part, had)
            return
        is_first = links_part(vendor.name) in self.unread
        self.unread.discard(links_part(vendor.name))
        for address, up in vendor.links.items():
            if up > had.get(address, up) and (is_first or self._has_lasted(part, address, up)):
                had[address] = up

    def _name_gpus(
        self,
        part: str,
        present: Mapping[str, str],
        seen: Mapping[str, Device],
        known: dict[str, Device],
    ) -> None:
        devices = {}
        # Most readings show the cards that the record has, each in its place.
        if seen == known and known.keys() == self._parts[part].keys():
            self.devices[part] = known
            return
        answering = {device.uuid for device in seen.values()}
        # Where a loss has renumbered the other cards, the lost one is the one that answers nowhere.
        displaced = [
            device
            for address, device in known.items()
            if address in seen and device.uuid and device.uuid not in answering
        ]
        for address in self._parts[part]:
            device = known.get(address, _UNKNOWN)
            if address in seen and seen[address].uuid:
                device = _updated(device, seen[address])
            elif device.uuid and device.uuid in answering:
                device = displaced.pop(0) if displaced else Device(kind=device.kind)
            if address in present and (kind := present[address]) != device.kind:
                is_swapped = bool(device.kind) and address not in seen
                device = Device(kind=kind) if is_swapped else replace(device, kind=kind)
            devices[address] = device
        self.devices[part] = devices

    def count_ports(
        self, ports: PortsHealth, seen: Mapping[str, Device], is_new_boot: bool
    ) -> None:
        if not ports.is_read:
            self._keep(PORTS)
            return
        known = self._record.devices.get(PORTS, {})
        had = {
            key: rate
            for key, rate in self._before.ports.items()
            if key.rpartition("/")[0] not in ports.left_out
        }
        is_first = PORTS in self.unread
        layers = {key: device.kind for key, device in {**known, **seen}.items()}
        for key, port in ports.listed.items():
            if port.link is not Link.UP or port.rate <= had.get(key, -1):
                continue
            old = None if key in had else _place_for(key, had, ports.listed, layers)
            if old and old not in ports.listed and (is_new_boot or port.is_training):
                had[key] = had.pop(old)
            # Just after a boot, two ports may be about to become one bond.
            elif port.is_training:
                continue
            elif is_first or self._has_lasted(PORTS, key, port.rate):
                had.pop(old or key, None)
                had[key] = port.rate
            elif old:
                self.may_be_moved.add(old)
        if ports.listed and not ports.is_training:
            self.unread.discard(PORTS)
        self._store(PORTS, had)
        self.dropped_ports = known.keys() - had.keys()
        self.devices[PORTS] = {
            key: _updated(known.get(key, _UNKNOWN), seen.get(key)) for key in self._parts[PORTS]
        }

    def _has_lasted(self, part: str, name: str, number: int) -> bool:
        rise = self._record.rises.get(part, {}).get(name)
        if rise is None or rise.number != number:
            rise = Rise(number, self._timers.now)
        if self._timers.is_over(Wait.CONFIRM, rise.since):
            return True
        if len(self.rises.get(part, ())) < _MOST_RISES and len(name) <= LONGEST_NAME:
            self.rises.setdefault(part, {})[name] = rise
        return False

    def _store(self, part: str, had: Counts) -> None:
        self._parts[part] = had if had == self._before.of(part) else bounded(had)

    def _keep(self, part: str) -> None:
        self._parts[part] = self._before.of(part)
        self.devices[part] = self._record.devices.get(part, {})
        self._keep_rises(part, self._record.rises.get(part, ()))

    def _keep_rises(self, part: str, names: Collection[str]) -> None:
        """A reading that is missing, as after an agent's restart, begins no wait again."""
        for name, rise in self._record.rises.get(part, {}).items():
            if name in names:
                self.rises.setdefault(part, {})[name] = rise
