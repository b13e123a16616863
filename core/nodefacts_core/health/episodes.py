"""Where one episode of a fault begins and ends. The record names each, and the ledger follows."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from nodefacts_core.base.tallies import group_by
from nodefacts_core.health.checks import CHECKS, Clears
from nodefacts_core.health.faults import LOG, Fault, distinct
from nodefacts_core.health.life import State
from nodefacts_core.health.record import MOST_ENDED, Ended, Ending, Record

# An episode stays in the record for at least this many seconds after its end.
_KEPT_FOR = 3600


class Turn(NamedTuple):
    """One reading's step from a record to the next."""

    before: Record
    after: Record
    now: int
    is_new_boot: bool
    # Why the baseline starts afresh, if it does.
    fresh_baseline: Ending | None = None


def with_episodes(turn: Turn) -> tuple[Fault, ...]:
    """Returns the next record's faults, each with its episode unless it is only suspected."""
    earlier = [one for one in turn.before.faults if one.episode]
    faults = [replace(one, episode=_continued(one, earlier, turn)) for one in turn.after.faults]
    for twins in group_by(faults, lambda one: one.identity).values():
        confirmed = [one for one in twins if one.state is not State.SUSPECTED]
        if not confirmed:
            continue
        episode = max(one.episode for one in confirmed) or _new_episode(confirmed[0], turn)
        faults = [replace(one, episode=episode) if one in confirmed else one for one in faults]
    return tuple(faults)


def _continued(fault: Fault, earlier: Sequence[Fault], turn: Turn) -> str:
    if fault.state is State.SUSPECTED:
        return ""
    for old in earlier:
        is_other_card = old.uuid and fault.uuid and old.uuid != fault.uuid
        if is_other_card or (turn.is_new_boot and old.source == LOG):
            continue
        # A card takes its fault along when a boot gives it another address.
        moved = replace(old, device=fault.device) if old.uuid and fault.uuid else old
        if moved.key == fault.key:
            is_logged_anew = old.state is State.ACCEPTED and old.source == LOG
            if old.since == fault.since and not is_logged_anew:
                return old.episode
        elif moved.identity == fault.identity and old.state is not State.ACCEPTED:
            return old.episode
    return ""


def _new_episode(fault: Fault, turn: Turn) -> str:
    # The last episode that ended tells two apart that begin within one second.
    last = [one.fault.episode for one in turn.before.ended[-1:]]
    begin = (turn.after.boot, fault.identity, fault.uuid, fault.since, fault.line, last)
    return hashlib.sha256(repr(begin).encode()).hexdigest()[:12]


def ended_by(turn: Turn) -> tuple[Ended, ...]:
    """Returns the episodes that have ended lately, with those that this turn ends."""
    return (*turn.before.ended, *just_ended(turn))[-MOST_ENDED:]


def just_ended(turn: Turn) -> list[Ended]:
    going_on = {one.episode for one in turn.after.faults}
    gone = (one for one in turn.before.faults if one.episode and one.episode not in going_on)
    return [Ended(one, turn.now, _ending(one, turn), turn.before.boot) for one in distinct(gone)]


def _ending(fault: Fault, turn: Turn) -> Ending:
    if fault.state is State.ACCEPTED:
        return Ending.ACCEPTED
    if _is_replaced(fault, turn.after):
        return Ending.REPLACED
    if turn.fresh_baseline and CHECKS[fault.check].is_of_baseline:
        return turn.fresh_baseline
    # A state is first read clean some time after the boot, once the driver is up.
    has_booted = fault.state is State.UNVERIFIED and turn.after.boot_seen >= fault.since
    if turn.is_new_boot or has_booted:
        return Ending.REBOOTED
    if turn.fresh_baseline:
        return turn.fresh_baseline
    return Ending.RESET if fault.clears is Clears.RESET else Ending.RECOVERED


def _is_replaced(fault: Fault, record: Record) -> bool:
    in_its_place = record.device_of(replace(fault, uuid=""))
    return bool(fault.uuid and in_its_place.uuid) and not record.has_card(fault.uuid)


def without_the_old(record: Record, now: int, repeat_window: float) -> Record:
    """Drops what no longer counts. That is done only along with a write that is due anyway."""
    return replace(
        record,
        ended=tuple(one for one in record.ended if now - one.at < _KEPT_FOR),
        failures=tuple(one for one in record.failures if now - one.at < repeat_window),
    )
