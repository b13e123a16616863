"""How often an agent asks DNS for its master."""

import asyncio
import socket

import pytest

from nodefacts_agent.daemon.resolver import Resolver


@pytest.mark.parametrize(
    ("known_ip", "answer", "targets", "lookups"),
    [
        pytest.param("", "192.0.2.1", ["192.0.2.1:8080"], 1, id="the answer is kept"),
        pytest.param("", None, [], 1, id="a failure is not asked again at once"),
        pytest.param("fd00::1", None, ["[fd00::1]:8080"], 0, id="the Service's address is enough"),
    ],
)
def test_thirty_failed_dials(known_ip, answer, targets, lookups, monkeypatch):
    asked = []

    def getaddrinfo(host, port, *_):
        asked.append(host)
        if answer is None:
            raise socket.gaierror
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (answer, port))]

    async def dial():
        resolver = Resolver("master.example:8080", known_ip)
        for _ in range(30):
            assert await resolver.targets() == targets
            resolver.failed()

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    asyncio.run(dial())
    assert len(asked) == lookups
