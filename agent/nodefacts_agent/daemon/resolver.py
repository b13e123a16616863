"""The addresses behind a master's name. They are kept, so the agent seldom needs DNS.

gRPC would look the name up at every dial. With the master away, that is thousands of queries a
second from a large cluster, and with DNS away no agent could report.
"""

import asyncio
import random
import socket
import time
from contextlib import suppress

from nodefacts_runtime.addresses import as_ip, target

# Between two lookups, while no address is known and once one is.
UNKNOWN_PAUSE, KNOWN_PAUSE = 5.0, 60.0


class Resolver:
    def __init__(self, address: str, known_ip: str = "") -> None:
        self.address = address
        host, _, port = address.rpartition(":")
        self.host, self._port = host.strip("[]"), int(port)
        self.is_name = as_ip(self.host) is None
        self._ips = list(filter(None, [known_ip if self.is_name else self.host]))
        self._next_lookup = _after(KNOWN_PAUSE) if self._ips else 0
        self._lookup: asyncio.Task[None] | None = None

    async def targets(self) -> list[str]:
        """Return the addresses to dial. There are none if the name does not resolve."""
        if not self._ips and time.monotonic() >= self._next_lookup:
            await self._look_up()
        return [target((ip, self._port)) for ip in self._ips]

    def failed(self) -> None:
        """The name may stand for another address now. Dialling goes on during the lookup."""
        is_idle = self._lookup is None or self._lookup.done()
        if self.is_name and self._ips and is_idle and time.monotonic() >= self._next_lookup:
            self._lookup = asyncio.create_task(self._look_up())

    async def _look_up(self) -> None:
        loop = asyncio.get_running_loop()
        with suppress(OSError, UnicodeError):
            found = await loop.getaddrinfo(self.host, self._port, type=socket.SOCK_STREAM)
            self._ips = list(dict.fromkeys(str(ip) for *_, (ip, *_rest) in found))
        self._next_lookup = _after(KNOWN_PAUSE if self._ips else UNKNOWN_PAUSE)


def _after(pause: float) -> float:
    return time.monotonic() + random.uniform(pause / 2, pause)
