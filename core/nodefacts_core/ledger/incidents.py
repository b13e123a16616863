"""Faults that begin together in one NVLink domain or under one switch, and their likely source."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from enum import IntEnum, StrEnum, auto
from typing import NamedTuple

from nodefacts_core.base.tallies import group_by
from nodefacts_core.base.text import count
from nodefacts_core.health.checks import Component
from nodefacts_core.health.xids import NVLINK_XIDS
from nodefacts_core.ledger.episode import Episode

# A state is only read once a minute, so the faults of one cause can be seen this far apart.
_GAP, _LONGEST = timedelta(minutes=2), timedelta(minutes=10)
# These are local to a host, or are only a verdict on a card's past.
_OF_ONE_HOST = ("memory-uncorrected", "disk-error", "repeated-fault")
_CARD_IS_GONE = ("gpu-lost", "gpu-missing", "pcie-fatal", "port-missing", "amdgpu-fatal")
_SEEN_BY_PEERS = ("nvlink-errors", "recovery-action", "port-symbol-errors")
_FALLEN_OFF_THE_BUS, _NVLINK_ERROR = 79, 74


class Scope(StrEnum):
    NVLINK_DOMAIN = "NVLink domain"
    SWITCH = "switch"


class _Role(IntEnum):
    """How likely a fault is to be a cause and not an effect. The likeliest comes first."""

    CARD_IS_GONE = auto()
    OF_ITS_OWN = auto()
    SEEN_BY_PEERS = auto()


class Incident(NamedTuple):
    scope: Scope
    place: str
    # The likeliest source comes first.
    episodes: Sequence[Episode]
    # The likeliest source and the reason for that choice, for people.
    source: str
    because: str

    @property
    def began(self) -> datetime:
        return min(one.spec.opened_at for one in self.episodes)

    @property
    def nodes(self) -> list[str]:
        return list(dict.fromkeys(one.spec.node for one in self.episodes))


def incidents_among(episodes: Iterable[Episode]) -> list[Incident]:
    """The oldest comes first. It takes two nodes to make one."""
    by_time = sorted(episodes, key=lambda one: (one.spec.opened_at, one.name))
    found = [
        _incident(scope, place, together)
        for (scope, place), nearby in group_by(by_time, _where).items()
        if place
        for together in _bursts(nearby)
        if any(one.spec.node != together[0].spec.node for one in together)
    ]
    return sorted(found, key=lambda one: one.began)


def _where(episode: Episode) -> tuple[Scope, str]:
    spec = episode.spec
    if spec.check in _OF_ONE_HOST:
        return Scope.SWITCH, ""
    if spec.nvlink_domain and episode.card.component != Component.NIC:
        return Scope.NVLINK_DOMAIN, spec.nvlink_domain
    return Scope.SWITCH, spec.switch


def _bursts(by_time: Sequence[Episode]) -> Iterator[list[Episode]]:
    burst: list[Episode] = []
    for episode in by_time:
        at = episode.spec.opened_at
        if burst and (
            at - burst[-1].spec.opened_at > _GAP or at - burst[0].spec.opened_at > _LONGEST
        ):
            yield burst
            burst = []
        burst.append(episode)
    yield burst


def _role(episode: Episode) -> _Role:
    spec = episode.spec
    if spec.check in _CARD_IS_GONE or spec.xid == _FALLEN_OFF_THE_BUS:
        return _Role.CARD_IS_GONE
    is_of_a_link = spec.xid in NVLINK_XIDS or spec.xid == _NVLINK_ERROR
    return _Role.SEEN_BY_PEERS if is_of_a_link or spec.check in _SEEN_BY_PEERS else _Role.OF_ITS_OWN


def _kind(episode: Episode) -> tuple[str, int, str]:
    return episode.spec.check, episode.spec.xid, episode.spec.level


def _incident(scope: Scope, place: str, by_time: list[Episode]) -> Incident:
    """A cause shows on one node, and its effects on many alike."""
    spread = Counter(kind for kind, _ in {(_kind(one), one.spec.node) for one in by_time})

    def unlikeliness(episode: Episode) -> tuple[bool, _Role, int]:
        return not episode.is_failure, _role(episode), spread[_kind(episode)]

    ranked = sorted(by_time, key=unlikeliness)
    first = ranked[0]
    source = f"{first.spec.node}, {first.card}"
    alike = [one for one in ranked if unlikeliness(one) == unlikeliness(first)]
    rivals = [one for one in alike if one.spec.node != first.spec.node]
    if not rivals:
        because = "no other node has this fault"
        if _role(first) is _Role.CARD_IS_GONE:
            because = "this card has dropped out, which its peers then see as errors"
        return Incident(scope, place, ranked, source, because)
    nodes = count(len({one.spec.node for one in alike}), "node")
    if scope is Scope.SWITCH and first.card.component == Component.NIC:
        return Incident(scope, place, ranked, f"the switch {place}", f"ports of {nodes} fail alike")
    if rivals[0].spec.opened_at > first.spec.opened_at:
        return Incident(
            scope, place, ranked, source, f"it was the first of {nodes} with such a fault"
        )
    shared = (
        "the domain's NVLink switches"
        if scope is Scope.NVLINK_DOMAIN
        else "the rack's power, cooling or job"
    )
    return Incident(scope, place, ranked, shared, f"{nodes} had such a fault in the same second")
