"""The PCIe links between a card and the root, and what both ends of each can do."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from nodefacts_agent.host.reader import Host
from nodefacts_agent.sources import pci

# Anything else, such as 0 or 63, comes from a link that is asleep, virtual or gone.
WIDTHS = ("1", "2", "4", "8", "12", "16", "32")
_SPEED = re.compile(r"(?P<speed>[1-9][0-9]{0,2}(?:\.5)?)(?:\.0)? GT/s.*")
_AMD = "0x1002"


class Link(NamedTuple):
    # These are the folders of its two ends.
    upper: str
    lower: str
    # The most lanes and GT/s that both ends can do. One that is not judged is empty.
    most: dict[str, str]

    @property
    def ends(self) -> str:
        return f"{self.upper.rpartition('/')[2]} to {self.lower.rpartition('/')[2]}"


def value_of(host: Host, folder: str, name: str) -> str:
    """Read a width or a speed, such as `current_link_speed`. It is empty if it makes no sense."""
    text = host.values(folder, (name,), set()).get(name, "")
    if name.endswith("width"):
        return text if text in WIDTHS else ""
    return found["speed"] if (found := _SPEED.fullmatch(text)) else ""


def own_link(host: Host, card: str, measures: tuple[str, ...]) -> Link:
    """A card whose slot says nothing is held against its own most."""
    upper, _, _ = host.place(card).rpartition("/")
    most = {}
    for measure in measures:
        name = f"max_link_{measure}"
        if own := value_of(host, card, name):
            most[measure] = min(own, value_of(host, upper, name) or own, key=float)
    return Link(upper, card, most)


def uplinks(host: Host, place: str, is_instinct: bool) -> Iterator[Link]:
    """Yield the link above each switch. There is none between the two ports of a switch."""
    while True:
        place = place.rpartition("/")[0].rpartition("/")[0]
        upper, _, _ = place.rpartition("/")
        if not re.fullmatch(pci.ADDRESS, upper.rpartition("/")[2]):
            return
        measures = ["width", "speed"]
        # An AMD GPU brings its own switch, whose link it slows when idle. A Radeon narrows it too.
        if host.values(place, ("vendor",), set()).get("vendor") == _AMD:
            measures = ["width"] if is_instinct else []
        most = {}
        for measure in measures:
            ends = [value_of(host, end, f"max_link_{measure}") for end in (upper, place)]
            if all(ends):
                most[measure] = min(ends, key=float)
        if most:
            yield Link(upper, place, most)
