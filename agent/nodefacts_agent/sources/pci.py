"""PCI devices."""

import re
from collections.abc import Callable, Iterator

from nodefacts_agent.host.reader import Host
from nodefacts_agent.sources.base import Reader, Unreadable, single
from nodefacts_core.facts.model import MORE, Feature

DEVICES = "sys/bus/pci/devices"
_REQUIRED = ("class", "vendor", "device", "subsystem_vendor", "subsystem_device")
_ID = re.compile("[0-9a-f]{4,6}")
ADDRESS = r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"
_PATH = re.compile(rf"/(?P<above>pci[0-9a-f]{{4,8}}:[0-9a-f]{{2}}(?:/{ADDRESS})*)/{ADDRESS}$")
_OPTIONAL = ("sriov_totalvfs", "iommu_group/type", "iommu/intel-iommu/version")


def addresses(host: Host) -> list[str]:
    try:
        return host.names(DEVICES)
    except FileNotFoundError:
        if host.exists("sys/bus/pci"):
            raise Unreadable(f"/{DEVICES} is missing; check how /sys is mounted") from None
        raise


def identifiers(host: Host, address: str, names: tuple[str, ...]) -> dict[str, str] | None:
    """Read hex ids without `0x`. Return None if one is missing, as during an unplug."""
    unread: set[str] = set()
    found = host.values(f"{DEVICES}/{address}", names, unread)
    ids = {name: value.lower().removeprefix("0x") for name, value in found.items()}
    unread.update(name for name, value in ids.items() if not _ID.fullmatch(value))
    if unread:
        raise Unreadable(
            f"cannot read {', '.join(sorted(unread))} of PCI device {address}, "
            "so no PCI label is removed for now; check the device with lspci"
        )
    return ids if len(ids) == len(names) else None


def path_to(host: Host, address: str) -> dict[str, str]:
    """Where a device is: its NUMA node, and its root complex with the bridges below that."""
    folder = f"{DEVICES}/{address}"
    found = host.values(folder, ("numa_node",), set())
    if path := _PATH.search(host.place(folder)):
        found["pci_path"] = path["above"]
    return found


def read_devices(host: Host) -> Feature:
    devices, notes = [], []
    unread: set[str] = set()
    for address in addresses(host):
        try:
            ids = identifiers(host, address, _REQUIRED)
        except Unreadable as error:
            unread.add(MORE)
            notes.append(str(error))
            continue
        if ids:
            optional = host.values(f"{DEVICES}/{address}", _OPTIONAL, unread)
            devices.append({**ids, "class": ids["class"][:4], **optional})
    return Feature(instances=devices, unread=frozenset(unread), notes=tuple(notes[:10]))


def reader_of_devices(name: str, read: Callable[[Host], Feature]) -> Reader:
    """Make the reader of a feature that follows from the devices on the bus."""
    return single(
        name,
        read,
        mount="sys",
        never_empty=DEVICES,
        subsystems=("pci",),
        skip_while_unchanged=DEVICES,
    )


def readers() -> Iterator[Reader]:
    yield reader_of_devices("pci.device", read_devices)
