"""Hosts and ports."""

import ipaddress
import socket

from nodefacts_core.base.errors import Failure

Address = tuple[str, int]


def is_loopback(address: Address) -> bool:
    try:
        return address[0] == "localhost" or ipaddress.ip_address(address[0]).is_loopback
    except ValueError:
        return False


def target(address: Address) -> str:
    host, port = address
    return f"[{host or '::'}]:{port}" if ":" in host or not host else f"{host}:{port}"


def check_free(address: Address, flag: str) -> None:
    """gRPC says only that binding failed, so the cause is found out beforehand."""
    host, port = address
    try:
        family = socket.getaddrinfo(host or None, port, flags=socket.AI_PASSIVE)[0][0]
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0].lower()
        raise Failure(f"cannot listen on {host}:{port}: {cause}; choose another {flag}") from None
