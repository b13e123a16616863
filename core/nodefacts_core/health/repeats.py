"""Counting each card's failures, and the fault `repeated-fault` for one that keeps failing."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from nodefacts_core.base.tallies import group_by
from nodefacts_core.base.text import count, written_duration
from nodefacts_core.facts.catalog import is_vfio_driver
from nodefacts_core.health.checks import Component, Level, Remedy
from nodefacts_core.health.episodes import Turn, just_ended
from nodefacts_core.health.faults import REPEATS, Fault, Tuning, finding
from nodefacts_core.health.life import Signal, State, next_state
from nodefacts_core.health.machine import Identities
from nodefacts_core.health.reading import Reading
from nodefacts_core.health.record import CardFailure, Ending, Record

CHECK = "repeated-fault"
_MOST_FAILURES = 128
# A boot's id is cut to this, which is enough to tell it from the last few.
_BOOT_LETTERS = 8


def next_failures(turn: Turn, reading: Reading, tuning: Tuning) -> tuple[CardFailure, ...]:
    """A card counts once in a boot, however many checks find its failure, and however often."""
    boot, failing = turn.after.boot[:_BOOT_LETTERS], _failing_cards(turn.after, tuning)
    blamed = _blamed(failing, turn.after, reading)
    accepted = {one.uuid for one in turn.before.faults if _is_accepted_repeat(one)}
    # The first line of a failure that all cards share looks like one card's own.
    withdrawn = {one.episode for uuid in failing.keys() - blamed for one in failing[uuid]}
    # A card that has recovered by itself has not needed the reboot.
    withdrawn |= {
        one.fault.episode
        for one in just_ended(turn)
        if one.why is Ending.RECOVERED and one.fault.uuid not in failing
    }
    failures = [
        one
        for one in turn.before.failures
        if one.uuid not in accepted and not (one.boot == boot and one.episode in withdrawn)
    ]
    known = {one.episode for one in turn.before.faults if one.uuid}
    counted = {one.uuid for one in failures if one.boot == boot}
    for uuid in sorted(blamed - counted):
        if new := [one for one in failing[uuid] if one.episode not in known]:
            first = min(new, key=lambda one: one.since)
            failures.append(CardFailure(uuid, first.since, boot, first.episode))
    return tuple(failures[-_MOST_FAILURES:])


def _is_accepted_repeat(fault: Fault) -> bool:
    return fault.check == CHECK and fault.state is State.ACCEPTED


def _failing_cards(record: Record, tuning: Tuning) -> dict[str, list[Fault]]:
    """Returns the failures that ask for a reboot, by their GPU's UUID."""
    failures = (
        one
        for one in record.faults
        if one.episode and one.uuid and one.component is Component.GPU
        if one.remedy is Remedy.REBOOT and tuning.level_of(one) is Level.FAIL
    )
    return group_by(failures, lambda one: one.uuid)


def _blamed(failing: Mapping[str, Sequence[Fault]], record: Record, reading: Reading) -> set[str]:
    """Returns the cards whose failure is their own."""
    checks = {uuid: {one.check for one in faults} for uuid, faults in failing.items()}
    # When one card falls off the bus, the driver asks for a reboot on behalf of every other too.
    own = {uuid for uuid in failing if checks[uuid] != {"recovery-action"} or len(failing) == 1}
    blamed: set[str] = set()
    for cards in _cards_of_each_driver(record, reading):
        # Where every card fails, the cause is the driver or the board. A card that has no peer is
        # blamed all the same, unless it is the driver that has failed to start.
        if cards - own:
            blamed |= cards & own
        elif len(cards) == 1:
            blamed |= {uuid for uuid in cards if "driver-start" not in checks[uuid]}
    return blamed


def _cards_of_each_driver(record: Record, reading: Reading) -> Iterator[set[str]]:
    """Yields their UUIDs. A card that is passed through cannot fail with the host's driver."""
    on_pci = reading.cards or {}
    for vendor in reading.vendors:
        yield {
            device.uuid or place
            for place, device in record.devices.get(vendor.name, {}).items()
            if not (place in on_pci and is_vfio_driver(on_pci[place].driver))
        }


def recent_failures(record: Record, now: float, tuning: Tuning) -> dict[str, list[CardFailure]]:
    recent = (one for one in record.failures if now - one.at < tuning.repeat_window)
    return group_by(recent, lambda one: one.uuid)


def repeated_faults(
    turn: Turn, reading: Reading, seen: Identities, tuning: Tuning
) -> Iterator[Fault]:
    """Takes the recorded ones a step on, and opens one for a card that has just failed again."""
    places = {device.uuid: place for part in seen.values() for place, device in part.items()}
    recorded = {one.uuid: one for one in turn.before.faults if one.source == REPEATS}
    for uuid, fault in recorded.items():
        state = next_state(fault.state, _signal(fault, turn, reading, places))
        if state is not State.CLOSED:
            yield replace(fault, state=state, device=places.get(uuid, fault.device))
    for uuid, failures in recent_failures(turn.after, turn.now, tuning).items():
        is_new = failures[-1] not in turn.before.failures
        if uuid in recorded or not is_new or len(failures) < tuning.repeats:
            continue
        last = next(one for one in turn.after.faults if one.episode == failures[-1].episode)
        within = written_duration(tuning.repeat_window)
        detail = f"this card has asked for {count(len(failures), 'reboot')} within {within}"
        fault = finding(REPEATS, CHECK, last.device, detail).fault
        if tuning.counts(fault):
            yield replace(fault, uuid=uuid, serial=last.serial, state=State.OPEN, since=turn.now)


def _signal(fault: Fault, turn: Turn, reading: Reading, places: Mapping[str, str]) -> Signal:
    """`places` has the address of each card that answers now, by its UUID."""
    if fault.state is State.ACCEPTED:
        return Signal.REPAIRED
    if fault.uuid in places:
        return Signal.PRESENT
    # The record keeps a lost card until another is in its place, or a person has given it up.
    if not turn.after.has_card(fault.uuid):
        return Signal.REPAIRED
    if turn.is_new_boot or any(vendor.is_driver_unloaded for vendor in reading.vendors):
        return Signal.NO_DRIVER
    return Signal.UNREADABLE
