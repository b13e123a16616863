"""The ledger's faults, counted by the hour or the day on which they opened."""

from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from heapq import nlargest
from typing import TypedDict

from nodefacts_core.base.text import timestamp
from nodefacts_core.ledger.episode import Episode

_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)
_HOURS, _FEWEST_DAYS, _MOST_DAYS = 24, 14, 90
_LATEST = 10


class Period(TypedDict):
    start: str
    failures: int
    warnings: int


class PastFault(TypedDict):
    openedAt: str
    node: str
    device: str
    check: str
    level: str
    detail: str
    # It is empty while the fault is open.
    closedBecause: str


class Timeline(TypedDict):
    # It is `hour` or `day`, in UTC.
    unit: str
    periods: list[Period]
    # So many faults opened before the first period.
    earlier: int
    latest: list[PastFault]


def timeline_of(episodes: Collection[Episode], now: float) -> Timeline:
    this_hour = datetime.fromtimestamp(now, UTC).replace(minute=0, second=0, microsecond=0)
    oldest = min((one.spec.opened_at for one in episodes), default=this_hour)
    if oldest >= this_hour - (_HOURS - 1) * _HOUR:
        step, last, length = _HOUR, this_hour, _HOURS
    else:
        step, last = _DAY, this_hour.replace(hour=0)
        length = min(max(1 - (oldest - last) // _DAY, _FEWEST_DAYS), _MOST_DAYS)
    first = last - (length - 1) * step
    periods: list[Period] = [
        {"start": timestamp((first + number * step).timestamp()), "failures": 0, "warnings": 0}
        for number in range(length)
    ]
    recent = [one for one in episodes if one.spec.opened_at >= first]
    for episode in recent:
        period = periods[min((episode.spec.opened_at - first) // step, length - 1)]
        period["failures" if episode.is_failure else "warnings"] += 1
    latest = nlargest(_LATEST, recent, key=lambda one: (one.spec.opened_at, one.name))
    return {
        "unit": "hour" if step is _HOUR else "day",
        "periods": periods,
        "earlier": len(episodes) - len(recent),
        "latest": list(map(_past_fault, latest)),
    }


def _past_fault(episode: Episode) -> PastFault:
    return {
        "openedAt": timestamp(episode.spec.opened_at.timestamp()),
        "node": episode.spec.node,
        "device": str(episode.card),
        "check": episode.spec.check,
        "level": episode.spec.level,
        "detail": episode.spec.detail,
        "closedBecause": "" if episode.is_open else episode.status.closed_because or "closed",
    }
