"""The ledger, in the shape that `faults` prints."""

from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple, TypedDict

from nodefacts_core.health.record import Record
from nodefacts_core.ledger.cards import MovedCard, failure_numbers, failures_by_card, moved_cards
from nodefacts_core.ledger.episode import Episode
from nodefacts_core.ledger.incidents import Incident, incidents_among


class EpisodeLine(TypedDict):
    name: str
    node: str
    component: str
    device: str
    # A GPU's index, or an adapter's name.
    index: str
    model: str
    uuid: str
    serial: str
    check: str
    level: str
    remedy: str
    detail: str
    # Which failure of its card it is, from 1. It is 0 for a warning, for a card with no UUID,
    # and where the driver has asked for a reboot because another card failed.
    failure: int
    state: str
    openedAt: str
    closedAt: str
    closedBecause: str
    pods: Sequence[str]
    podsUnknown: str
    evidence: Sequence[str]
    firmware: str
    driver: str
    kernel: str
    bios: str
    machine: str


class IncidentLine(TypedDict):
    # It is an NVLink domain or a switch, and its name.
    scope: str
    place: str
    began: str
    source: str
    because: str
    nodes: list[str]
    # The names of its episodes, with the likeliest source first.
    faults: list[str]


class MovedCardLine(TypedDict):
    node: str
    device: str
    uuid: str
    serial: str
    message: str


class FaultsView(TypedDict):
    # The oldest comes first.
    faults: list[EpisodeLine]
    incidents: list[IncidentLine]
    movedCards: list[MovedCardLine]


class Question(NamedTuple):
    """What is left out is not asked for."""

    nodes: Collection[str] | None = None
    since: datetime | None = None
    # A serial number or a UUID.
    card: str = ""
    pod: str = ""

    def is_about(self, uuid: str, serial: str) -> bool:
        return not self.card or self.card.lower() in (uuid.lower(), serial.lower())

    def matches(self, episode: Episode) -> bool:
        ended, card = episode.status.closed_at, episode.card
        if self.since and ended and ended < self.since:
            return False
        if self.pod and self.pod not in episode.status.pods:
            return False
        return self.is_about(card.uuid, card.serial)


def faults_view(
    episodes: Sequence[Episode], records: Mapping[str, Record | None], asked: Question
) -> FaultsView:
    """`records` are the Nodes', by name. They show where each card is now."""
    failures = failures_by_card(episodes)
    moved = [
        card
        for node, record in records.items()
        if asked.nodes is None or node in asked.nodes
        for card in moved_cards(node, record, failures)
        if asked.is_about(card.uuid, card.serial) and not asked.pod
    ]
    # A node's past includes that of the cards which it has now.
    brought = {one.name for card in moved for one in card.episodes}
    chosen = [
        one
        for one in episodes
        if asked.nodes is None or one.spec.node in asked.nodes or one.name in brought
        if asked.matches(one)
    ]
    numbers, names = failure_numbers(failures), {one.name for one in chosen}
    chosen.sort(
        key=lambda one: (one.spec.opened_at, one.spec.node, numbers.get(one.name, 0), one.name)
    )
    incidents = incidents_among(episodes)
    return {
        "faults": [_line(one, numbers.get(one.name, 0)) for one in chosen],
        "incidents": [
            incident_line(one)
            for one in incidents
            if any(each.name in names for each in one.episodes)
        ],
        "movedCards": list(map(_moved_line, moved)),
    }


def _line(episode: Episode, failure: int) -> EpisodeLine:
    spec, status, card = episode.spec, episode.status, episode.card
    return {
        "name": episode.name,
        "node": spec.node,
        "component": card.component,
        "device": card.address,
        "index": card.name,
        "model": card.model,
        "uuid": card.uuid,
        "serial": card.serial,
        "check": spec.check,
        "level": spec.level,
        "remedy": spec.remedy,
        "detail": spec.detail,
        "failure": failure,
        "state": status.state,
        "openedAt": _written(spec.opened_at),
        "closedAt": _written(status.closed_at) if status.closed_at else "",
        "closedBecause": status.closed_because,
        "pods": status.pods,
        "podsUnknown": status.pods_unknown,
        "evidence": spec.evidence,
        "firmware": card.firmware,
        "driver": spec.versions.driver,
        "kernel": spec.versions.kernel,
        "bios": spec.versions.bios,
        "machine": spec.machine,
    }


def incident_line(incident: Incident) -> IncidentLine:
    return {
        "scope": incident.scope.value,
        "place": incident.place,
        "began": _written(incident.began),
        "source": incident.source,
        "because": incident.because,
        "nodes": incident.nodes,
        "faults": [one.name for one in incident.episodes],
    }


def _moved_line(card: MovedCard) -> MovedCardLine:
    return {
        "node": card.node,
        "device": card.address,
        "uuid": card.uuid,
        "serial": card.serial,
        "message": str(card),
    }


def _written(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
