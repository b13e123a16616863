"""The feature `accelerator.device`."""

from collections.abc import Iterator

from nodefacts_agent.host.reader import Host
from nodefacts_agent.sources import pci
from nodefacts_agent.sources.accelerators.models import INTEGRATED, VENDORS
from nodefacts_agent.sources.base import Absent, Reader, Unreadable
from nodefacts_core.facts.model import MORE, Feature


def read_accelerators(host: Host) -> Feature:
    cards = {}
    unread: set[str] = set()
    for address in pci.addresses(host):
        try:
            ids = pci.identifiers(host, address, ("vendor", "device", "class"))
        except Unreadable:
            unread.add(MORE)  # pci.device has the note.
            continue
        if ids and ids["vendor"] in VENDORS:
            cards[address] = ids
    found = {
        address: _accelerator(host, address, ids, has_driven_twin=False)
        for address, ids in cards.items()
    }
    # A model that only its driver shows to be an accelerator stays one where that driver fails.
    driven = [cards[address] for address, device in found.items() if device]
    for address, ids in cards.items():
        if found[address] is None and ids in driven:
            found[address] = _accelerator(host, address, ids, has_driven_twin=True)
    devices = [device for device in found.values() if device]
    if not devices and not unread:
        raise Absent
    return Feature(instances=devices, unread=frozenset(unread))


def _accelerator(
    host: Host, address: str, ids: dict[str, str], has_driven_twin: bool
) -> dict[str, str] | None:
    vendor, folder = VENDORS[ids["vendor"]], f"{pci.DEVICES}/{address}"
    if (ids["vendor"], address) == INTEGRATED:
        return None
    # Each further function of such a chip is only another core of it.
    if ids["device"] in vendor.of_several_functions and not address.endswith(".0"):
        return None
    is_known = ids["device"] in vendor.models or ids["class"].startswith(vendor.classes)
    if not is_known and not vendor.drivers:
        return None
    driver = host.link_name(f"{folder}/driver") or ""
    is_known = is_known or driver in vendor.drivers or (has_driven_twin and not driver)
    if not is_known or host.link_name(f"{folder}/physfn"):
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
