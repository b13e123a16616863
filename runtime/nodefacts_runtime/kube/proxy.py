"""Which proxy leads to the API server, by the rules of kubectl. Python's own rules differ."""

from collections.abc import Mapping
from ipaddress import ip_network
from urllib.parse import urlsplit

from nodefacts_core.base.errors import BadInput
from nodefacts_runtime.addresses import as_ip, is_loopback

_PORTS = {"http": 80, "https": 443}


def proxy_for(server: str, environment: Mapping[str, str]) -> str | None:
    url = urlsplit(server)
    host, port = url.hostname or "", url.port or _PORTS.get(url.scheme, 0)
    if is_loopback((host, port)):
        return None
    exceptions = _variable("NO_PROXY", environment).lower().split(",")
    if any(_covers(entry.strip(), host, port) for entry in exceptions):
        return None
    return _variable(f"{url.scheme.upper()}_PROXY", environment) or None


def usable(proxy: str) -> str:
    url = proxy if "://" in proxy else f"http://{proxy}"
    # The message leaves the address out, since it may hold a password.
    scheme, _, _ = url.partition("://")
    if scheme.lower() not in _PORTS:
        raise BadInput(
            f"the proxy for the API server is {scheme}, and only http and https are supported; "
            "list the server in NO_PROXY, or go through `kubectl proxy`"
        )
    return url


def _variable(name: str, environment: Mapping[str, str]) -> str:
    return environment.get(name) or environment.get(name.lower(), "")


def _covers(entry: str, host: str, port: int) -> bool:
    if entry == "*":
        return True
    address = as_ip(host)
    if "/" in entry:
        try:
            return address is not None and address in ip_network(entry, strict=False)
        except ValueError:
            return False
    name, only_port = _split(entry)
    if not name or only_port not in ("", str(port)):
        return False
    if address or as_ip(name):
        return address == as_ip(name)
    # `example.com` covers itself and its subdomains, and `.example.com` only the subdomains.
    domain = name.removeprefix("*")
    return host.endswith(domain) if domain.startswith(".") else f".{host}".endswith(f".{name}")


def _split(entry: str) -> tuple[str, str]:
    """Returns the host and the port, which is empty if there is none."""
    if as_ip(entry.strip("[]")) or ":" not in entry:
        return entry.strip("[]"), ""
    name, _, port = entry.rpartition(":")
    return name.strip("[]"), port
