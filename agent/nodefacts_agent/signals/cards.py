"""The PCIe links of GPUs, NVSwitches and network cards."""

import math
import re
from collections import defaultdict
from typing import NamedTuple

from nodefacts_agent.host.reader import Host
from nodefacts_agent.signals.trends import Trend
from nodefacts_agent.sources import pci
from nodefacts_agent.sources.base import Absent, Unreadable
from nodefacts_core.facts.model import MORE, Feature

# Anything else, such as 0 or 63, comes from a link that is asleep, virtual or gone.
_WIDTHS = ("1", "2", "4", "8", "12", "16", "32")
_AER_FILES = {"fatal": "aer_dev_fatal", "nonfatal": "aer_dev_nonfatal"}
# Such an error may never come again, so it is reported for longer than a failover takes.
_AER_HOLD = 300.0


class _Card(NamedTuple):
    component: str
    most_lanes: str


class CardHistory:
    def __init__(self) -> None:
        self._errors: defaultdict[tuple[str, str], Trend] = defaultdict(
            lambda: Trend(math.inf, _AER_HOLD)
        )
        # By address, what stays the same for as long as a device is there.
        self._cards: dict[str, _Card | None] = {}

    def forget_devices(self) -> None:
        self._cards = {}

    def read(self, host: Host, now: float) -> Feature:
        """Read the feature `health.pci`."""
        cards = []
        unread: set[str] = set()
        known, self._cards = self._cards, {}
        for address in pci.addresses(host):
            try:
                found = known[address] if address in known else _card(host, address)
            except Unreadable:
                unread.add(MORE)  # pci.device has the note.
                continue
            self._cards[address] = found
            if found is None:
                continue
            folder = f"{pci.DEVICES}/{address}"
            driver = host.link_name(f"{folder}/driver") or ""
            card = {"component": found.component, "device": address, "driver": driver}
            if errors := self._new_errors(host, folder, now):
                card["aer"] = errors
            width = host.values(folder, ("current_link_width",), set()).get("current_link_width")
            # No alarm rests on what was read earlier.
            most = found.most_lanes if width == found.most_lanes else _most_lanes(host, folder)
            if width in _WIDTHS and most:
                card |= {"link_width": width, "max_link_width": most}
            cards.append(card)
        if not cards and not unread:
            raise Absent
        return Feature(instances=cards, unread=frozenset(unread))

    def _new_errors(self, host: Host, folder: str, now: float) -> str:
        files = host.values(folder, _AER_FILES.values(), set())
        risen = []
        for severity, name in _AER_FILES.items():
            if name in files:
                total = sum(map(int, re.findall(r" ([0-9]{1,20})$", files[name], re.MULTILINE)))
                if self._errors[folder, name].is_alarming(total, 0, now):
                    risen.append(severity)
        return next(iter(risen), "")


def _card(host: Host, address: str) -> _Card | None:
    folder = f"{pci.DEVICES}/{address}"
    component = _component(host, address)
    if not component or host.link_name(f"{folder}/physfn") is not None:
        return None
    return _Card(component, _most_lanes(host, folder))


def _component(host: Host, address: str) -> str:
    ids = pci.identifiers(host, address, ("class", "vendor"))
    if ids is None:
        return ""
    # Older InfiniBand adapters have the class of a serial bus.
    if ids["class"].startswith(("02", "0c06")):
        return "nic"
    if ids["vendor"] == "10de" and ids["class"].startswith("03"):
        return "gpu"
    # Other vendors' accelerators.
    if ids["class"].startswith(("0380", "12")):
        return "gpu"
    if ids["vendor"] == "10de" and ids["class"].startswith("0680"):
        return "nvswitch"
    return ""


def _most_lanes(host: Host, folder: str) -> str:
    """A link is as wide as the narrower of its two ends can be."""
    own = host.values(folder, ("max_link_width",), set()).get("max_link_width")
    if own not in _WIDTHS:
        return ""
    bridge, _, _ = host.place(folder).rpartition("/")
    above = host.values(bridge, ("max_link_width",), set()).values()
    return min([own, *(width for width in above if width in _WIDTHS)], key=int)
