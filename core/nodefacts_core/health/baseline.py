"""The most hardware that a Node has had, as its annotation `baseline` records it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import islice

import msgspec

from nodefacts_core.base.text import count
from nodefacts_core.health.faults import LONGEST_NAME, PORTS

# The limit is for each part. The annotation then stays under 12 KiB.
_MOST_DEVICES = 64
NVIDIA, AMD = "nvidia", "amd"
# Each part's key in the annotation.
_STORED_AS = {NVIDIA: "gpus", PORTS: "ports", AMD: "amd"}

# A number for each device.
Counts = Mapping[str, int]


@dataclass(frozen=True)
class Baseline:
    # Under a vendor's name are the links that were up, by each GPU's PCI address. Under PORTS is
    # the rate in Gb/s of each port that was active, by `adapter/port`. No part is empty.
    parts: Mapping[str, Counts] = field(default_factory=dict)
    # A person has vouched for this hardware, so its GPUs need not be like one another.
    is_accepted: bool = False

    def of(self, part: str) -> Counts:
        return self.parts.get(part, {})

    @property
    def gpus(self) -> Counts:
        vendors = (counts for part, counts in self.parts.items() if part != PORTS)
        return {address: links for counts in vendors for address, links in counts.items()}

    @property
    def ports(self) -> Counts:
        return self.of(PORTS)

    @cached_property
    def text(self) -> str | None:
        """It is the annotation's value, or None if there is no hardware."""
        if not self.parts:
            return None
        parts = {key: bounded(self.of(part)) for part, key in _STORED_AS.items()}
        return msgspec.json.encode(_Stored(1, accepted=self.is_accepted, **parts)).decode()

    def __str__(self) -> str:
        links = count(sum(self.gpus.values()), "NVLink")
        return f"{count(len(self.gpus), 'GPU')}, {links}, {count(len(self.ports), 'port')}"


class _Stored(msgspec.Struct, omit_defaults=True):
    v: int
    gpus: dict[str, int] = {}
    ports: dict[str, int] = {}
    accepted: bool = False
    amd: dict[str, int] = {}


# What `accept` writes. The master then fills it in from the node's facts.
ACCEPTED = msgspec.json.encode(_Stored(1, accepted=True)).decode()


@lru_cache(maxsize=64)
def read_baseline(text: str | None) -> Baseline:
    """One that was edited into nonsense starts again from the present hardware."""
    try:
        stored = msgspec.json.decode(text or "", type=_Stored)
    except (msgspec.DecodeError, RecursionError):
        return Baseline()
    parts = {part: bounded(getattr(stored, key)) for part, key in _STORED_AS.items()}
    return Baseline({part: counts for part, counts in parts.items() if counts}, stored.accepted)


def links_part(vendor: str) -> str:
    """Names a vendor's links among the unread parts. They are read later than its GPUs."""
    return f"{vendor} links"


def bounded(devices: Counts) -> dict[str, int]:
    fitting = (
        (name, number)
        for name, number in sorted(devices.items())
        if len(name) <= LONGEST_NAME and name.isascii() and 0 <= number < 100_000
    )
    return dict(islice(fitting, _MOST_DEVICES))
