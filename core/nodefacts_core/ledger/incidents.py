"""Faults that begin together in one NVLink domain or under one switch, and their likely source."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from enum import IntEnum, StrEnum, auto
from typing import NamedTuple

from nodefacts_core.base.tallies import group_by
from nodefacts_core.base.text import count
from nodefacts_core.health.checks import Component
from nodefacts_core.health.repeats import CHECK as REPEATED
from nodefacts_core.health.unexpected import CHECK as UNEXPECTED
from nodefacts_core.health.xids import NVLINK_XIDS
from nodefacts_core.ledger.episode import Episode

# A state is only read once a minute, so the faults of one cause can be seen this far apart.
_GAP, _LONGEST = timedelta(minutes=2), timedelta(minutes=10)
_LOG_LAG = timedelta(seconds=30)
# These are local to a host, or are only a verdict on a card's past or on a delivery.
_OF_ONE_HOST = ("memory-uncorrected", "disk-error", REPEATED, UNEXPECTED)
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


class _Group(NamedTuple):
    """Only faults of one group can be of one incident."""

    scope: Scope
    place: str
    kind: str = ""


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
        (_under_a_switch if group.scope is Scope.SWITCH else _in_a_domain)(group, together)
        for group, nearby in group_by(by_time, _where).items()
        if group and group.place
        for together in _bursts(nearby)
        if any(one.spec.node != together[0].spec.node for one in together)
    ]
    return sorted(found, key=lambda one: one.began)


def _where(episode: Episode) -> _Group | None:
    spec = episode.spec
    if spec.check in _OF_ONE_HOST:
        return None
    if episode.card.component == Component.NIC:
        return _Group(Scope.SWITCH, spec.switch, Component.NIC)
    if spec.nvlink_domain:
        return _Group(Scope.NVLINK_DOMAIN, spec.nvlink_domain)
    # GPUs with no link between them cannot harm each other. They can only share a cause.
    if _role(episode) is _Role.CARD_IS_GONE:
        return _Group(Scope.SWITCH, spec.switch, "gone")
    return _Group(Scope.SWITCH, spec.switch, f"{spec.check} {spec.xid}")


def _bursts(by_time: Sequence[Episode]) -> Iterator[list[Episode]]:
    burst: list[Episode] = []
    for episode in by_time:
        if burst and not _goes_on(burst, episode.spec.opened_at):
            yield burst
            burst = []
        burst.append(episode)
    yield burst


def _goes_on(burst: Sequence[Episode], at: datetime) -> bool:
    if at - burst[-1].spec.opened_at > _GAP or at - burst[0].spec.opened_at > _LONGEST:
        return False
    return any(
        one.status.closed_at is None or one.status.closed_at >= at for one in reversed(burst)
    )


def _role(episode: Episode) -> _Role:
    spec = episode.spec
    if spec.check in _CARD_IS_GONE or spec.xid == _FALLEN_OFF_THE_BUS:
        return _Role.CARD_IS_GONE
    is_of_a_link = spec.xid in NVLINK_XIDS or spec.xid == _NVLINK_ERROR
    return _Role.SEEN_BY_PEERS if is_of_a_link or spec.check in _SEEN_BY_PEERS else _Role.OF_ITS_OWN


def _kind(episode: Episode) -> tuple[str, int, str]:
    return episode.spec.check, episode.spec.xid, episode.spec.level


def _late_cards(by_time: Sequence[Episode]) -> set[tuple[str, str, _Role]]:
    """A fault that began well after the first one has not caused it. A log line is seen at once."""
    began, late = by_time[0].spec.opened_at, set()
    for (node, address, role), episodes in group_by(by_time, _card_and_role).items():
        logged = [one for one in episodes if one.spec.xid]
        if (logged or episodes)[0].spec.opened_at - began > (_LOG_LAG if logged else _GAP):
            late.add((node, address, role))
    return late


def _card_and_role(episode: Episode) -> tuple[str, str, _Role]:
    return episode.spec.node, episode.card.address, _role(episode)


def _under_a_switch(group: _Group, by_time: list[Episode]) -> Incident:
    ranked = sorted(by_time, key=lambda one: not one.is_failure)
    nodes = count(len({one.spec.node for one in by_time}), "node")
    if group.kind == Component.NIC:
        source, because = f"the switch {group.place}", f"ports of {nodes} have faults together"
    else:
        source, because = "the rack's power, cooling or job", f"{nodes} have such a fault together"
    return Incident(group.scope, group.place, ranked, source, because)


def _in_a_domain(group: _Group, by_time: list[Episode]) -> Incident:
    """A cause shows on one node, and its effects on many alike."""
    spread = Counter(kind for kind, _ in {(_kind(one), one.spec.node) for one in by_time})
    late = _late_cards(by_time)

    def unlikeliness(one: Episode) -> tuple[bool, bool, _Role, int]:
        return _card_and_role(one) in late, not one.is_failure, _role(one), spread[_kind(one)]

    ranked = sorted(by_time, key=unlikeliness)
    first = ranked[0]
    source = f"{first.spec.node}, {first.card}"
    alike = [one for one in ranked if unlikeliness(one) == unlikeliness(first)]
    rivals = [one for one in alike if one.spec.node != first.spec.node]
    nodes = count(len({one.spec.node for one in alike}), "node")
    if rivals and rivals[0].spec.opened_at == first.spec.opened_at:
        source = "the domain's NVLink switches"
        because = f"{nodes} had such a fault in the same second"
    elif rivals:
        because = f"this node was the first of {nodes} with such a fault"
    elif _role(first) is _Role.CARD_IS_GONE:
        because = (
            "this card stopped answering, which causes errors on the cards that are linked to it"
        )
    elif spread[_kind(first)] > 1:
        because = "this card had the fault well before the others"
    else:
        because = "no other node has this fault"
    return Incident(group.scope, group.place, ranked, source, because)
