"""The ports of InfiniBand and RoCE adapters."""

import errno
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from nodefacts_agent.host.reader import Host
from nodefacts_agent.signals.trends import Trend
from nodefacts_agent.sources.adapters import ADAPTERS, Adapters
from nodefacts_agent.sources.base import Absent
from nodefacts_core.facts.model import Feature
from nodefacts_core.health.sections import NO_ANSWER

_HOUR, _DAY = 3600.0, 86400.0
_MOST_FLAPS_A_DAY = 2
_MOST_SYMBOL_ERRORS_AN_HOUR = 120
# Each counter stays at its maximum, which has 8 or 16 bits.
_SATURATED = {"link_downed": 255, "symbol_error": 65535}


@dataclass(slots=True)
class _Port:
    is_active: bool
    # It has been down ever since this agent saw the machine boot.
    is_untrained: bool
    # Falls that were seen while the adapter's own counter could count no more.
    falls: int = 0
    # Where the firmware manages a port, each read of a counter fails and logs a kernel error.
    refuses_counters: bool = False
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
    def __init__(self, adapters: Adapters) -> None:
        self._adapters = adapters
        self._ports: dict[str, _Port] = {}

    def read(self, host: Host, is_booting: bool, now: float) -> Feature:
        """Read the feature `health.port`."""
        instances, ports = [], {}
        for place in _ports_for_jobs(host, self._adapters):
            folder = f"{ADAPTERS}/{place['name']}/ports/{place['port']}"
            states = _states(host, folder)
            is_active = states.get("state") == "ACTIVE"
            key = f"{place.get('device', place['name'])}/{place['port']}"
            port = ports[key] = self._ports.get(key) or _Port(is_active, is_untrained=is_booting)
            # A sick adapter refuses its counters too, but only until it is well again.
            counters = {} if states.get("state") == NO_ANSWER else _counters(host, folder, port)
            found = place | states | _errors(counters, port, is_active, now)
            found["link"] = port.link(is_active, is_booting) if "state" in states else "dropped"
            if is_booting:
                found["settling"] = "true"
            instances.append(found)
        self._ports = ports
        if not instances:
            raise Absent
        return Feature(instances=instances)


def _ports_for_jobs(host: Host, adapters: Adapters) -> Iterator[dict[str, str]]:
    for name, device, _role, ports in adapters.for_jobs(host):
        for port in ports:
            yield {"name": name, "port": port} | ({"device": device} if device else {})


def _states(host: Host, folder: str) -> dict[str, str]:
    try:
        host.read(f"{folder}/state")
    except (FileNotFoundError, PermissionError):
        pass
    except OSError:
        # The kernel asks the adapter's firmware for it.
        return {"state": NO_ANSWER}
    # These read `4: ACTIVE`, `5: LinkUp` and `400 Gb/sec (4X NDR)`.
    files = host.values(folder, ("state", "phys_state", "rate"), set())
    return {
        name: text.partition(" ")[0] if name == "rate" else text.rpartition(": ")[2]
        for name, text in files.items()
        if text
    }


def _counters(host: Host, folder: str, port: _Port) -> dict[str, int]:
    counters = {}
    for name in () if port.refuses_counters else _SATURATED:
        try:
            text = host.read(f"{folder}/counters/{name}")
        except OSError as error:
            port.refuses_counters = error.errno == errno.EINVAL
            if port.refuses_counters:
                break
            continue
        if re.fullmatch("[0-9]{1,20}", text):
            counters[name] = int(text)
    return counters


def _errors(counters: dict[str, int], port: _Port, is_active: bool, now: float) -> dict[str, str]:
    downed = counters.get("link_downed")
    if downed == _SATURATED["link_downed"] and port.is_active and not is_active:
        port.falls += 1
    found = {}
    flaps = None if downed is None else downed + port.falls
    if port.flaps.is_alarming(flaps, _MOST_FLAPS_A_DAY, now):
        found["flapping"] = "true"
    symbols = counters.get("symbol_error")
    if port.symbol_errors.is_alarming(symbols, _MOST_SYMBOL_ERRORS_AN_HOUR, now):
        found["symbol_errors"] = "true"
    if symbols == _SATURATED["symbol_error"]:
        found["symbol_counter"] = "saturated"
    elif port.refuses_counters:
        found["symbol_counter"] = "refused"
    return found
