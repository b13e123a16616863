"""The ports of InfiniBand and RoCE adapters."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from nodefacts_agent.host.reader import Host
from nodefacts_agent.signals.trends import Trend
from nodefacts_agent.sources.base import Absent
from nodefacts_agent.sources.network import ADAPTERS, physical_adapters
from nodefacts_core.facts.model import Feature

_HOUR, _DAY = 3600.0, 86400.0
_MOST_FLAPS_A_DAY = 2
_MOST_SYMBOL_ERRORS_AN_HOUR = 120
# link_downed has eight bits, and stays at its maximum.
_SATURATED = 255


@dataclass(slots=True)
class _Port:
    is_active: bool
    # It has been down ever since this agent saw the machine boot.
    is_untrained: bool
    # Falls that were seen while the adapter's own counter could count no more.
    falls: int = 0
    flaps: Trend = field(default_factory=lambda: Trend(_DAY))
    symbol_errors: Trend = field(default_factory=lambda: Trend(_HOUR))

    def link(self, is_active: bool, is_booting: bool) -> str:
        """How long a port has been down is in the Node's record, which outlives the agent."""
        self.is_active = is_active
        if is_active:
            self.is_untrained = False
            return "up"
        return "down" if self.is_untrained and not is_booting else "dropped"


class PortHistory:
    def __init__(self) -> None:
        self._ports: dict[str, _Port] = {}

    def read(self, host: Host, is_booting: bool, now: float) -> Feature:
        """Read the feature `health.port`."""
        instances, ports = [], {}
        for place in _physical_ports(host):
            folder = f"{ADAPTERS}/{place['name']}/ports/{place['port']}"
            states = _states(host, folder)
            is_active = states.get("state") == "ACTIVE"
            key = f"{place.get('device', place['name'])}/{place['port']}"
            port = ports[key] = self._ports.get(key) or _Port(is_active, is_untrained=is_booting)
            found = place | states | _errors(host, folder, port, is_active, now)
            found["link"] = port.link(is_active, is_booting) if "state" in states else "dropped"
            if is_booting:
                found["settling"] = "true"
            instances.append(found)
        self._ports = ports
        if not instances:
            raise Absent
        return Feature(instances=instances)


def _physical_ports(host: Host) -> Iterator[dict[str, str]]:
    for name, device in physical_adapters(host):
        ports = host.names_if_any(f"{ADAPTERS}/{name}/ports")
        # In switchdev mode port 1 is the uplink, and each function has a further one.
        for port in ports if len(ports) <= 2 else ["1"]:
            yield {"name": name, "port": port} | ({"device": device} if device else {})


def _states(host: Host, folder: str) -> dict[str, str]:
    # These read `4: ACTIVE`, `5: LinkUp` and `400 Gb/sec (4X NDR)`.
    found = {}
    for name in ("state", "phys_state"):
        if value := host.optional(f"{folder}/{name}"):
            found[name] = value.rpartition(": ")[2]
    if rate := host.optional(f"{folder}/rate"):
        found["rate"] = rate.partition(" ")[0]
    return found


def _errors(host: Host, folder: str, port: _Port, is_active: bool, now: float) -> dict[str, str]:
    files = host.values(f"{folder}/counters", ("link_downed", "symbol_error"), set())
    counters = {
        name: int(text) for name, text in files.items() if re.fullmatch("[0-9]{1,20}", text)
    }
    downed = counters.get("link_downed")
    if downed == _SATURATED and port.is_active and not is_active:
        port.falls += 1
    found = {}
    flaps = None if downed is None else downed + port.falls
    if port.flaps.is_alarming(flaps, _MOST_FLAPS_A_DAY, now):
        found["flapping"] = "true"
    symbols = counters.get("symbol_error")
    if port.symbol_errors.is_alarming(symbols, _MOST_SYMBOL_ERRORS_AN_HOUR, now):
        found["symbol_errors"] = "true"
    return found
