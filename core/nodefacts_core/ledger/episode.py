"""One episode of a fault, as the object HardwareFault stores it."""

from datetime import datetime
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from nodefacts_core.health.checks import Level, Remedy
from nodefacts_core.health.record import Ending

GROUP, KIND, PLURAL = "nodefacts.io", "HardwareFault", "hardwarefaults"
API_VERSION = f"{GROUP}/v1alpha1"
PATH = f"/apis/{API_VERSION}/{PLURAL}"
CLOSED = "closed"
MOST_PODS, MOST_EVIDENCE = 120, 12
# These end an episode only because its Node's record is gone. It opens again if that comes back.
UNREPAIRED = (Ending.NODE_DELETED, Ending.RECORD_LOST)
_REMEDIES: list[str] = list(Remedy)
_P = TypeVar("_P", bound=msgspec.Struct)


class _Part(msgspec.Struct, rename="camel", frozen=True, omit_defaults=True, gc=False):
    """A field that is empty is not known. Words are plain text, so a later release may add some."""


class Card(_Part, frozen=True):
    component: str = ""
    address: str = ""
    # A GPU's index, or an adapter's name.
    name: str = ""
    model: str = ""
    uuid: str = ""
    serial: str = ""
    firmware: str = ""

    def __str__(self) -> str:
        if self.component == "gpu" and self.name:
            return f"GPU {self.name} ({self.address})"
        return f"{self.name} ({self.address})" if self.name else self.address


class Versions(_Part, frozen=True):
    driver: str = ""
    kernel: str = ""
    bios: str = ""


class Spec(_Part, frozen=True, kw_only=True):
    node: str
    check: str
    # These two are the worst that the episode has had.
    level: str
    remedy: str
    opened_at: datetime
    detail: str = ""
    xid: int = 0
    devices: tuple[Card, ...] = ()
    # The kernel's error lines for the device.
    evidence: tuple[str, ...] = ()
    versions: Versions = Versions()
    machine: str = ""
    boot: str = ""
    nvlink_domain: str = ""
    switch: str = ""


class Status(_Part, frozen=True):
    # It is the fault's state in its Node's record, or CLOSED.
    state: str = ""
    closed_at: datetime | None = None
    closed_because: str = ""
    # Each is written `namespace/name`.
    pods: tuple[str, ...] = ()
    # Why pods may be missing from that list.
    pods_unknown: str = ""


class Metadata(_Part, frozen=True):
    name: str
    resource_version: str = ""


class Episode(_Part, frozen=True):
    metadata: Metadata
    spec: Spec
    status: Status = Status()

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def card(self) -> Card:
        return self.spec.devices[0] if self.spec.devices else Card()

    @property
    def is_open(self) -> bool:
        return self.status.closed_at is None

    @property
    def is_failure(self) -> bool:
        return self.spec.level == Level.FAIL


_DECODER = msgspec.json.Decoder(Episode)


def read_episode(data: bytes | msgspec.Raw) -> Episode | None:
    """Returns None for an object that was edited into something else."""
    try:
        episode = _DECODER.decode(data)
    except msgspec.DecodeError:
        return None
    times = filter(None, (episode.spec.opened_at, episode.status.closed_at))
    return episode if all(time.tzinfo for time in times) else None


def updated(stored: Episode, present: Episode) -> Episode:
    """Adds what is known now. What was true when the episode began stays as it was."""
    had, has = stored.spec, present.spec
    spec = replace(
        had,
        level=has.level if present.is_failure else had.level,
        remedy=max(had.remedy, has.remedy, key=_strength),
        devices=(_filled(stored.card, present.card), *had.devices[1:]),
        evidence=tuple(dict.fromkeys((*had.evidence, *has.evidence)))[:MOST_EVIDENCE],
        versions=_filled(had.versions, has.versions),
        machine=had.machine or has.machine,
        nvlink_domain=had.nvlink_domain or has.nvlink_domain,
        switch=had.switch or has.switch,
    )
    is_over = not stored.is_open and stored.status.closed_because not in UNREPAIRED
    status = stored.status if is_over and not present.is_open else present.status
    pods = tuple(dict.fromkeys((*stored.status.pods, *present.status.pods)))[:MOST_PODS]
    unknown = "" if pods else stored.status.pods_unknown or present.status.pods_unknown
    return replace(stored, spec=spec, status=replace(status, pods=pods, pods_unknown=unknown))


def closed(episode: Episode, at: datetime, why: Ending) -> Episode:
    status = replace(episode.status, state=CLOSED, closed_at=at, closed_because=why.value)
    return replace(episode, status=status)


def _strength(remedy: str) -> int:
    return _REMEDIES.index(remedy) if remedy in _REMEDIES else -1


def _filled(had: _P, has: _P) -> _P:
    gaps = (name for name in had.__struct_fields__ if not getattr(had, name))
    return replace(had, **{name: getattr(has, name) for name in gaps})
