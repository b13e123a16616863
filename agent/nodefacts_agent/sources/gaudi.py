"""What the driver of Intel's Gaudi cards tells in sysfs."""

from collections.abc import Iterator
from contextlib import suppress

from nodefacts_agent.host.reader import Host
from nodefacts_agent.sources.base import Absent, Reader, single
from nodefacts_agent.sources.system import read_dmi
from nodefacts_core.facts.model import Feature

_ACCELERATORS = "sys/class/accel"


def read_gaudi(host: Host) -> Feature:
    if not (version := host.optional("sys/module/habanalabs/version")):
        raise Absent
    found = {"driver_version": version}
    unread: set[str] = set()
    # Other vendors' devices are of this class too, and lack these files.
    for name in host.names_if_any(_ACCELERATORS):
        folder = f"{_ACCELERATORS}/{name}/device"
        if card := host.values(folder, ("device_type", "fw_os_ver"), unread):
            found |= card
            break
    # Only root may read the serial number.
    with suppress(Absent):
        found |= read_dmi(host, ("product_serial",)).attributes or {}
    return Feature(attributes=found, unread=frozenset(unread))


def readers() -> Iterator[Reader]:
    yield single("gaudi.host", read_gaudi, mount="sys", subsystems=("accel",))
