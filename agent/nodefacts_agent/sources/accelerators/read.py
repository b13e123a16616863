"""The feature `accelerator.device`."""

from collections.abc import Iterator

from nodefacts_agent.host.reader import Host
from nodefacts_agent.sources import pci
from nodefacts_agent.sources.accelerators.models import INTEGRATED, VENDORS
from nodefacts_agent.sources.base import Absent, Reader, Unreadable
from nodefacts_core.facts.model import MORE, Feature


def read_accelerators(host: Host) -> Feature:
    devices = []
    unread: set[str] = set()
    for address in pci.addresses(host):
        try:
            ids = pci.identifiers(host, address, ("vendor", "device", "class"))
        except Unreadable:
            unread.add(MORE)  # pci.device has the note.
            continue
        if ids and (device := _accelerator(host, address, ids)):
            devices.append(device)
    if not devices and not unread:
        raise Absent
    return Feature(instances=devices, unread=frozenset(unread))


def _accelerator(host: Host, address: str, ids: dict[str, str]) -> dict[str, str] | None:
    vendor, folder = VENDORS.get(ids["vendor"]), f"{pci.DEVICES}/{address}"
    if vendor is None or (ids["vendor"], address) == INTEGRATED:
        return None
    # Each further function of such a chip is only another core of it.
    if ids["device"] in vendor.of_several_functions and not address.endswith(".0"):
        return None
    is_known = ids["device"] in vendor.models or ids["class"].startswith(vendor.classes)
    if not is_known and not vendor.drivers:
        return None
    driver = host.link_name(f"{folder}/driver") or ""
    if not (is_known or driver in vendor.drivers) or host.link_name(f"{folder}/physfn"):
        return None
    device = {
        "vendor": vendor.name,
        "model": vendor.models.get(ids["device"], ids["device"]),
        "address": address,
        "vendor_id": ids["vendor"],
        "device_id": ids["device"],
        "driver": driver,
    }
    for revision in host.values(folder, ("revision",), set()).values():
        device["revision"] = revision.removeprefix("0x")
    return device | pci.path_to(host, address)


def readers() -> Iterator[Reader]:
    yield pci.reader_of_devices("accelerator.device", read_accelerators)
