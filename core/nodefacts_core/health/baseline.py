"""The most hardware that a Node has had, as its annotation records it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice

import msgspec

from nodefacts_core.base.text import count

# Of each kind. The record then stays under 12 KiB.
_MOST_DEVICES = 64
_LONGEST_NAME = 48


@dataclass(frozen=True, slots=True)
class Baseline:
    # The NVLinks that were up, by each GPU's PCI address.
    gpus: Mapping[str, int] = field(default_factory=dict)
    # The rate in Gb/s of each port that was active, by `adapter/port`.
    ports: Mapping[str, int] = field(default_factory=dict)
    # A person has vouched for this hardware, so its GPUs need not be like one another.
    is_accepted: bool = False
    # AMD's GPUs, in the same form. They are apart, since an older agent says nothing of them.
    amd: Mapping[str, int] = field(default_factory=dict)

    def __str__(self) -> str:
        links = count(sum(self.gpus.values()), "NVLink")
        gpus = count(len(self.gpus) + len(self.amd), "GPU")
        return f"{gpus}, {links}, {count(len(self.ports), 'port')}"


class _Record(msgspec.Struct, omit_defaults=True):
    v: int
    gpus: dict[str, int] = {}
    ports: dict[str, int] = {}
    accepted: bool = False
    amd: dict[str, int] = {}


# What `accept` writes. The master then fills it in from the node's facts.
ACCEPTED = msgspec.json.encode(_Record(1, accepted=True)).decode()


def read_baseline(text: str | None) -> Baseline:
    """A record that was edited into nonsense starts again from the present hardware."""
    try:
        record = msgspec.json.decode(text or "", type=_Record)
    except (msgspec.DecodeError, RecursionError):
        return Baseline()
    return Baseline(
        bounded(record.gpus), bounded(record.ports), record.accepted, bounded(record.amd)
    )


def write_baseline(baseline: Baseline) -> str | None:
    if not (baseline.gpus or baseline.ports or baseline.amd):
        return None
    record = _Record(1, bounded(baseline.gpus), bounded(baseline.ports), baseline.is_accepted)
    record.amd = bounded(baseline.amd)
    return msgspec.json.encode(record).decode()


def bounded(devices: Mapping[str, int]) -> dict[str, int]:
    fitting = (
        (name, number)
        for name, number in sorted(devices.items())
        if len(name) <= _LONGEST_NAME and name.isascii() and 0 <= number < 100_000
    )
    return dict(islice(fitting, _MOST_DEVICES))
