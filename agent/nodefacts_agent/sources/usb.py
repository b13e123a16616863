"""USB devices."""

from collections.abc import Iterator

from nodefacts_agent.host.reader import Host
from nodefacts_agent.sources.base import Reader, single
from nodefacts_core.facts.model import MORE, Feature

_DEVICES = "sys/bus/usb/devices"
_FILES = {"bDeviceClass": "class", "idVendor": "vendor", "idProduct": "device", "serial": "serial"}


def read_devices(host: Host) -> Feature:
    devices = []
    unread: set[str] = set()
    for name in host.names_if_any(_DEVICES):
        folder = f"{_DEVICES}/{name}"
        found = host.values(folder, _FILES, unread)
        if "idProduct" not in found:
            continue
        device = {_FILES[file]: value for file, value in found.items() if value}
        if device.get("class") != "00":
            devices.append(device)
            continue
        # Class 00 means that each interface has a class of its own.
        for interface in host.names_if_any(folder):
            own = host.values(f"{folder}/{interface}", ["bInterfaceClass"], unread)
            devices += [{**device, "class": value} for value in own.values()]
    return Feature(instances=devices, unread=frozenset({MORE} if unread else ()))


def readers() -> Iterator[Reader]:
    yield single(
        "usb.device", read_devices, mount="sys", subsystems=("usb",), skip_while_unchanged=_DEVICES
    )
