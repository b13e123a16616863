"""A raw socket on each interface, from which frames go into the table of neighbours."""

import asyncio
import os
import socket
import struct
import time
from collections.abc import Sequence
from contextlib import suppress
from fcntl import ioctl
from fnmatch import fnmatchcase

from nodefacts_agent.daemon.descriptors import on_readable
from nodefacts_agent.daemon.discovery import Discovery
from nodefacts_agent.host.reader import Host
from nodefacts_agent.lldp.filter import SOL_PACKET, keep_only_lldp
from nodefacts_agent.lldp.frames import parse_frame
from nodefacts_agent.lldp.table import Interface, Neighbours
from nodefacts_agent.reading.scanner import Machine
from nodefacts_agent.sources.adapters import INTERFACES
from nodefacts_core.facts.model import unknown
from nodefacts_runtime.waiting import wait_at_most

_GROUPS = ("0180c200000e", "0180c2000003", "0180c2000000")
_PACKET_ADD_MEMBERSHIP, _PACKET_MR_MULTICAST = 1, 0
_SIOCGIFFLAGS, _SIOCGIFHWADDR, _IFF_RUNNING, _ARPHRD_ETHER = 0x8913, 0x8927, 0x40, 1
_ALL_PROTOCOLS = 0x0003
_TICK, _RESCAN = 2, 20
# After each batch of frames, so that a flood of them costs little.
_REST = 0.2


async def listen(machine: Machine, patterns: Sequence[str], discovery: Discovery) -> None:
    neighbours, sockets = Neighbours(time.monotonic()), _Sockets()
    interfaces: list[Interface] = []
    scanned = -float(_RESCAN)
    try:
        while True:
            now = time.monotonic()
            try:
                if now > scanned + _RESCAN:
                    found = _interfaces(machine.host(), patterns)
                    sockets.keep(found)
                    interfaces, scanned = list(found.values()), now
            except OSError as error:
                cause = f"cannot listen for LLDP: {error.strerror}"
                discovery.store_lldp(
                    unknown(f"{cause}; the agent needs CAP_NET_RAW and hostNetwork")
                )
                await asyncio.sleep(_RESCAN)
                continue
            for name, data in sockets.received():
                if frame := parse_frame(data):
                    neighbours.hear(name, frame, now)
            discovery.store_lldp(
                neighbours.section(interfaces, discovery.settings.lldp_grace_period, now)
            )
            await asyncio.sleep(_REST)
            await sockets.wait(_TICK)
    finally:
        sockets.keep({})


class _Sockets:
    """Holds a socket for each interface. One on a bond's or a bridge's port hears it alone."""

    def __init__(self) -> None:
        self._open: dict[int, socket.socket] = {}
        self._names: dict[int, str] = {}

    def keep(self, interfaces: dict[int, Interface]) -> None:
        self._names = {index: interface.name for index, interface in interfaces.items()}
        for index in self._open.keys() - interfaces.keys():
            self._open.pop(index).close()
        for index in interfaces.keys() - self._open.keys():
            raw = socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK)
            try:
                # Open vSwitch takes a port's frames before any socket that is bound to one
                # protocol sees them.
                keep_only_lldp(raw)
                raw.bind((self._names[index], _ALL_PROTOCOLS))
                for group in map(bytes.fromhex, _GROUPS):
                    request = struct.pack("iHH8s", index, _PACKET_MR_MULTICAST, 6, group)
                    raw.setsockopt(SOL_PACKET, _PACKET_ADD_MEMBERSHIP, request)
                self._open[index] = raw
            except OSError:
                raw.close()  # The interface has just gone.

    def received(self) -> list[tuple[str, bytes]]:
        frames = []
        for index, raw in self._open.items():
            with suppress(OSError):
                for _ in range(32):
                    frames.append((self._names[index], raw.recv(9216)))
        return frames

    async def wait(self, timeout: float) -> None:
        readable = asyncio.Event()
        with on_readable(readable.set, *(raw.fileno() for raw in self._open.values())):
            await wait_at_most(readable.wait(), timeout)


def _interfaces(host: Host, patterns: Sequence[str]) -> dict[int, Interface]:
    names = dict(socket.if_nameindex())
    if patterns:
        chosen = {i: n for i, n in names.items() if any(fnmatchcase(n, p) for p in patterns)}
    else:
        # Pods could send frames of their own up their veths.
        chosen = {i: n for i, n in names.items() if host.exists(f"{INTERFACES}/{n}/device")}
    found = {}
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as control:
        for name, index in sorted((name, index) for index, name in chosen.items()):
            device, request = f"{INTERFACES}/{name}/device", struct.pack("40s", os.fsencode(name))
            with suppress(OSError):
                (kind,) = struct.unpack_from("H", ioctl(control, _SIOCGIFHWADDR, request), 16)
                (flags,) = struct.unpack_from("H", ioctl(control, _SIOCGIFFLAGS, request), 16)
                if kind == _ARPHRD_ETHER:
                    driver = host.link_name(f"{device}/driver") or ""
                    # The RDMA half of Mellanox's driver may be loaded later than the rest.
                    rdma = driver.startswith("mlx") or host.exists(f"{device}/infiniband")
                    found[index] = Interface(name, bool(flags & _IFF_RUNNING), rdma, driver)
    return found
