"""Which RDMA adapters serve jobs. Labels, health and the topology all take them from here."""

import re
from collections.abc import Iterator
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple

from nodefacts_agent.host.reader import Host
from nodefacts_agent.sources import pci
from nodefacts_core.facts.devices import is_hardware, slot_of

INTERFACES = "sys/class/net"
ADAPTERS = "sys/class/infiniband"
# The vital product data of an adapter that manages NVSwitches has this. Only root can read that
# file, so the board ids on HGX B200 and B300 are asked first.
MANAGES_SWITCHES = b"SMDL=SW_MNG"
_SWITCH_BOARDS = ("MT_0000001121", "NVD0000000079")
_LONGEST_VPD = 1024


class Role(StrEnum):
    JOBS = "jobs"
    # It is Soft-RoCE or the like, and has no hardware of its own.
    SOFTWARE = "software"
    # It leads to the NVSwitches of an HGX board, and to no network.
    SWITCH_MANAGEMENT = "switch-management"
    # It speeds up a synthetic interface of Azure, whose host may take it away at any time.
    ACCELERATED_NETWORKING = "accelerated-networking"


class Adapter(NamedTuple):
    name: str
    # It is empty for an adapter that shows no device.
    address: str
    role: Role
    ports: list[str]


class Adapters:
    """Remembers what each card's vital product data has said, since reading that is slow."""

    def __init__(self) -> None:
        self._manages_switches: dict[str, bool] = {}
        # Several readers ask in one look at the machine.
        self._look: int | None = None
        self._found: list[Adapter] = []

    def read(self, host: Host) -> list[Adapter]:
        """Virtual functions and subfunctions are left out, since they come and go with pods."""
        if self._look == host.look:
            return self._found
        found = list(_physical(host))
        managers = {
            slot_of(one.address)
            for one in found
            if one.address and self._is_switch_manager(host, one, found)
        }
        # Only some functions of such a card carry the mark.
        found = [
            one._replace(role=Role.SWITCH_MANAGEMENT) if slot_of(one.address) in managers else one
            for one in found
        ]
        self._found, self._look = found, host.look
        return found

    def for_jobs(self, host: Host) -> list[Adapter]:
        return [adapter for adapter in self.read(host) if adapter.role is Role.JOBS]

    def _is_switch_manager(self, host: Host, adapter: Adapter, others: list[Adapter]) -> bool:
        if sum(slot_of(other.address) == slot_of(adapter.address) for other in others) < 2:
            return False
        board = host.values(f"{ADAPTERS}/{adapter.name}", ("board_id",), set()).get("board_id")
        if board in _SWITCH_BOARDS:
            return True
        if adapter.address not in self._manages_switches:
            data = b""
            with suppress(OSError):
                if _link_layer(host, adapter.name) == "InfiniBand":
                    data = host.read_bytes(f"{pci.DEVICES}/{adapter.address}/vpd", _LONGEST_VPD)
            self._manages_switches[adapter.address] = MANAGES_SWITCHES in data
        return self._manages_switches[adapter.address]


def _physical(host: Host) -> Iterator[Adapter]:
    for name in host.names_if_any(ADAPTERS):
        folder = f"{ADAPTERS}/{name}"
        if host.link_name(f"{folder}/device/physfn"):
            continue
        # In switchdev mode port 1 is the uplink, and each function has a further one.
        ports = host.names_if_any(f"{folder}/ports")
        ports = ports if len(ports) <= 2 else ["1"]
        if not is_hardware(name):
            yield Adapter(name, "", Role.SOFTWARE, ports)
            continue
        address = host.link_name(f"{folder}/device") or ""
        if not address or re.fullmatch(pci.ADDRESS, address):
            is_paired = _link_layer(host, name) != "InfiniBand" and _is_paired(host, address)
            yield Adapter(
                name, address, Role.ACCELERATED_NETWORKING if is_paired else Role.JOBS, ports
            )


def _link_layer(host: Host, name: str) -> str | None:
    return host.values(f"{ADAPTERS}/{name}/ports/1", ("link_layer",), set()).get("link_layer")


def _is_paired(host: Host, address: str) -> bool:
    """A guest sees no `physfn`. The port of a bond has a master too, so its driver decides."""
    for interface in host.names_if_any(f"{pci.DEVICES}/{address}/net") if address else ():
        master = host.link_name(f"{INTERFACES}/{interface}/master")
        if master and host.link_name(f"{INTERFACES}/{master}/device/driver") == "hv_netvsc":
            return True
    return False
