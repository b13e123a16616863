"""A card's past, on whichever nodes it has been. A card is known by its UUID."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from nodefacts_core.base.tallies import group_by
from nodefacts_core.base.text import count, some
from nodefacts_core.health.checks import Component, Remedy
from nodefacts_core.health.record import Record
from nodefacts_core.health.repeats import CHECK as REPEATED
from nodefacts_core.health.unexpected import CHECK as UNEXPECTED
from nodefacts_core.ledger.episode import UNREPAIRED, Episode

_ASKED_BY_THE_DRIVER = "recovery-action"
_MISSING = ("gpu-missing", "port-missing")


def failure_numbers(failures: Mapping[str, Sequence[Episode]]) -> dict[str, int]:
    """Returns which failure of its card each episode is, from 1, by its name.

    It takes what `failures_by_card` returns. One failure shows in several checks, so
    episodes of one boot that overlap have one number.
    """
    numbers = {}
    for of_card in failures.values():
        number, going_on = 0, list[Episode]()
        for episode in of_card:
            going_on = [one for one in going_on if _overlaps(one, episode)]
            if not going_on and (episode.spec.check != REPEATED or not number):
                number += 1
            if episode.spec.check != REPEATED:
                going_on.append(episode)
            numbers[episode.name] = number
    return numbers


def _order(episode: Episode) -> tuple[object, ...]:
    """Of two that open within one second, the one that is over came first."""
    ended = episode.status.closed_at or episode.spec.opened_at
    return episode.spec.opened_at, episode.spec.check == REPEATED, episode.is_open, ended


def _overlaps(earlier: Episode, later: Episode) -> bool:
    if (earlier.spec.node, earlier.spec.boot) != (later.spec.node, later.spec.boot):
        return False
    ended = earlier.status.closed_at
    is_other_check = (earlier.spec.check, earlier.spec.xid) != (later.spec.check, later.spec.xid)
    return (
        ended is None
        or ended > later.spec.opened_at
        or (ended == later.spec.opened_at and is_other_check)
    )


def cards_in(record: Record | None) -> dict[str, str]:
    """Returns the address of each card that a node has now, by its UUID."""
    if record is None:
        return {}
    gone = {fault.uuid for fault in record.faults if fault.check in _MISSING}
    return {
        device.uuid: place.partition("/")[0]
        for part in record.devices.values()
        for place, device in part.items()
        if device.uuid and device.uuid not in gone
    }


class MovedCard(NamedTuple):
    """A card with failures that the record of its present Node does not know."""

    node: str
    address: str
    uuid: str
    serial: str
    # Its failures there, the oldest first.
    episodes: Sequence[Episode]

    def __str__(self) -> str:
        failures = count(max(failure_numbers(failures_by_card(self.episodes)).values()), "failure")
        nodes = some(list(dict.fromkeys(one.spec.node for one in self.episodes)))
        marked = ", and was marked for replacement" if self.is_condemned else ""
        last = self.episodes[-1].spec.opened_at
        return (
            f"the card at {self.address} ({self.serial or self.uuid}) has had {failures} on "
            f"{nodes}{marked}. The last was on {last:%Y-%m-%d}; see `nodefacts faults --serial "
            f"{self.uuid}`"
        )

    @property
    def is_condemned(self) -> bool:
        return any(one.spec.remedy == Remedy.REPLACE for one in self.episodes)


def failures_by_card(episodes: Iterable[Episode]) -> dict[str, list[Episode]]:
    # An expectation may be mistaken, so it leaves no mark on a card's past.
    of_cards = (one for one in episodes if one.is_failure and one.spec.check != UNEXPECTED)
    failures = sorted(of_cards, key=_order)
    own = group_by((one for one in failures if one.spec.check != _ASKED_BY_THE_DRIVER), _boot_of)
    blamed = (one for one in failures if not _is_of_a_bystander(one, own))
    return group_by((one for one in blamed if one.card.uuid), lambda one: one.card.uuid)


def _boot_of(episode: Episode) -> tuple[str, str]:
    return episode.spec.node, episode.spec.boot


def _is_of_a_bystander(episode: Episode, own: Mapping[tuple[str, str], list[Episode]]) -> bool:
    """When one card falls off the bus, the driver asks for a reboot on every other too."""
    if episode.spec.check != _ASKED_BY_THE_DRIVER:
        return False
    failed = {
        one.card.address
        for one in own.get(_boot_of(episode), ())
        if one.card.component != Component.NIC and one.spec.remedy == Remedy.REBOOT
    }
    return bool(failed) and episode.card.address not in failed


def moved_cards(
    node: str, record: Record | None, failures: Mapping[str, Sequence[Episode]]
) -> Iterator[MovedCard]:
    for uuid, address in cards_in(record).items():
        past = failures.get(uuid, ())
        # A Node that was made again under its old name may have forgotten that a card must go.
        if not any(map(_is_forgotten, past)):
            past = [one for one in past if one.spec.node != node]
        if past:
            yield MovedCard(node, address, uuid, past[-1].card.serial, past)


def _is_forgotten(episode: Episode) -> bool:
    return episode.spec.remedy == Remedy.REPLACE and episode.status.closed_because in UNREPAIRED
