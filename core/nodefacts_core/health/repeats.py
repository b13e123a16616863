"""Counting each card's failures, and the fault `repeated-fault` for one that keeps failing."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from nodefacts_core.base.tallies import group_by
from nodefacts_core.base.text import count, written_duration
from nodefacts_core.health.checks import Component, Level, Remedy
from nodefacts_core.health.episodes import Turn
from nodefacts_core.health.faults import PORTS, REPEATS, Fault, Tuning, finding
from nodefacts_core.health.life import Signal, State, next_state
from nodefacts_core.health.machine import Identities
from nodefacts_core.health.reading import Reading
from nodefacts_core.health.record import CardFailure, Record

CHECK = "repeated-fault"
_MOST_FAILURES = 128
# A boot's id is cut to this, which is enough to tell it from the last few.
_BOOT_LETTERS = 8


def next_failures(turn: Turn, tuning: Tuning) -> tuple[CardFailure, ...]:
    """One failure counts once, however many checks find it."""
    boot, failing = turn.after.boot[:_BOOT_LETTERS], _failing_cards(turn.after, tuning)
    blamed = _blamed(failing, turn.after)
    accepted = {one.uuid for one in turn.before.faults if _is_accepted_repeat(one)}
    # The first line of a failure that all cards share looks like one card's own.
    shared = {one.episode for uuid in failing.keys() - blamed for one in failing[uuid]}
    failures = [
        one
        for one in turn.before.failures
        if one.uuid not in accepted and not (one.boot == boot and one.episode in shared)
    ]
    known = {one.episode for one in turn.before.faults if one.uuid}
    for uuid in sorted(blamed):
        new = [one for one in failing[uuid] if one.episode not in known]
        is_counted = any((one.uuid, one.boot) == (uuid, boot) for one in failures)
        if new and not (is_counted and len(new) < len(failing[uuid])):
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


def _blamed(failing: Mapping[str, Sequence[Fault]], record: Record) -> set[str]:
    """Returns the cards whose failure is their own."""
    if len(failing) == 1:
        return set(failing)
    # When one card falls off the bus, the driver asks for a reboot on behalf of every other too.
    own = {
        uuid
        for uuid, faults in failing.items()
        if any(one.check != "recovery-action" for one in faults)
    }
    # Where every card fails, the cause is the driver or the board.
    cards = sum(len(devices) for part, devices in record.devices.items() if part != PORTS)
    return own if len(own) < cards else set()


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
        detail = f"this card has needed {count(len(failures), 'reboot')} within {within}"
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
    cards = (device for part in turn.after.devices.values() for device in part.values())
    if all(device.uuid != fault.uuid for device in cards):
        return Signal.REPAIRED
    if turn.is_new_boot or any(vendor.is_driver_unloaded for vendor in reading.vendors):
        return Signal.NO_DRIVER
    return Signal.UNREADABLE
