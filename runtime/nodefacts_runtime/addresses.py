"""Hosts and ports."""

import socket
from ipaddress import IPv4Address, IPv6Address, ip_address

from nodefacts_core.base.errors import Failure

# A host and a port. An empty host is every interface.
Address = tuple[str, int]


def as_ip(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def is_loopback(address: Address) -> bool:
    host, _ = address
    return host == "localhost" or bool((ip := as_ip(host)) and ip.is_loopback)


def target(address: Address, any_host: str = "::") -> str:
    """Spells an address as gRPC and URLs do. `any_host` stands in for an empty host."""
    host, port = address
    host = host or any_host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def dial_target(address: Address) -> str:
    return target(address, any_host="127.0.0.1")


def check_free(address: Address | None, flag: str) -> None:
    """gRPC says only that binding failed, so the cause is found out beforehand."""
    if address is None:
        return
    host, port = address
    try:
        (family, *_), *_ = socket.getaddrinfo(host or None, port, flags=socket.AI_PASSIVE)
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0].lower()
        raise Failure(f"cannot listen on {host}:{port}: {cause}; choose another {flag}") from None
