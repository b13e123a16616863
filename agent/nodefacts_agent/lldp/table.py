"""The neighbours heard so far, and what their silence means. The clock is an argument."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nodefacts_agent.lldp.frames import Frame
from nodefacts_agent.sources.base import text
from nodefacts_core.base.text import some
from nodefacts_core.facts.model import Feature, Section, ok, unknown

# Switches speak every 30 seconds, and one frame may be lost.
WARM_UP = 65
# Frames are not authenticated, so their number is bounded.
_MOST_ON_AN_INTERFACE = 8
# These cards' firmware takes LLDP for itself until a private flag says otherwise.
_FIRMWARE_FLAGS = {"i40e": "disable-fw-lldp", "ice": "fw-lldp-agent"}

_NO_INTERFACE = (
    "there is no physical Ethernet interface, so LLDP is heard on none; check hostNetwork, or "
    "name one with --lldp-interface"
)


@dataclass(frozen=True, slots=True)
class Interface:
    name: str
    up: bool = True
    rdma: bool = False
    driver: str = ""


class _Heard(NamedTuple):
    frame: Frame
    expires: float


class Neighbours:
    def __init__(self, now: float) -> None:
        self._heard: dict[str, dict[tuple[str, str], _Heard]] = {}
        self._warm_at = now + WARM_UP
        self._silent_since: float | None = None
        self._ever_heard = False

    def hear(self, interface: str, frame: Frame, now: float) -> None:
        known = self._heard.setdefault(interface, {})
        key = (frame.chassis_id, frame.port_id)
        if key in known or len(known) < _MOST_ON_AN_INTERFACE:
            known[key] = _Heard(frame, now + frame.ttl)

    def section(self, interfaces: Sequence[Interface], grace: float, now: float) -> Section:
        self._heard = {
            one.name: alive for one in interfaces if (alive := self._alive(one.name, now))
        }
        if not interfaces and not self._ever_heard:
            return unknown(_NO_INTERFACE)
        up = [one for one in interfaces if one.up]
        awaited = [one for one in up if one.rdma] or up
        # Some rails heard and others not yet would look like missing cables.
        if now < self._warm_at and not (
            self._heard and all(one.name in self._heard for one in awaited)
        ):
            return unknown("listening for LLDP", pending=True)
        self._warm_at = min(self._warm_at, now)
        if self._heard:
            self._silent_since, self._ever_heard = None, True
            return ok(Feature(instances=self._instances(interfaces)))
        self._silent_since = now if self._silent_since is None else self._silent_since
        # Only neighbours that this process has heard can be known to be gone.
        if self._ever_heard and now >= self._silent_since + grace:
            return ok(Feature(instances=[], notes=(_diagnosis(interfaces),)))
        return unknown(_diagnosis(interfaces))

    def _alive(self, interface: str, now: float) -> dict[tuple[str, str], _Heard]:
        known = self._heard.get(interface, {})
        return {key: heard for key, heard in known.items() if heard.expires > now}

    def _instances(self, interfaces: Sequence[Interface]) -> list[dict[str, str]]:
        return [
            {
                "interface": interface.name,
                "chassis_id": frame.chassis_id,
                "port_id": frame.port_id,
                "bridge": text(frame.bridge),
                "rdma": text(interface.rdma),
            }
            | ({"system_name": frame.system_name} if frame.system_name else {})
            for interface in interfaces
            for _, (frame, _) in sorted(self._heard.get(interface.name, {}).items())
        ]


def _diagnosis(interfaces: Sequence[Interface]) -> str:
    up = [one for one in interfaces if one.up]
    if not up:
        return "no Ethernet interface is up to hear LLDP on; check hostNetwork and --lldp-interface"
    hints = ["check that the switch ports send LLDP, and that the pod has hostNetwork"]
    for driver in sorted(_FIRMWARE_FLAGS.keys() & {one.driver for one in up}):
        flag = _FIRMWARE_FLAGS[driver]
        hints.append(f"{driver} firmware can swallow it: see {flag} in `ethtool --show-priv-flags`")
    return f"no LLDP frame is heard on {some([one.name for one in up], 4)}; {'; '.join(hints)}"
