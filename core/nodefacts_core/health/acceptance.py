"""A person's word on a fault. It is left in the record, where the master's next step finds it."""

from collections.abc import Collection

from msgspec.structs import replace

from nodefacts_core.health.baseline import ACCEPTED
from nodefacts_core.health.faults import Fault, distinct
from nodefacts_core.health.life import State
from nodefacts_core.health.record import Record, Stored, read_record


def with_accepted(record: Record, checks: Collection[str], now: float) -> Record:
    """Returns the record with every fault of these checks accepted."""
    faults = (
        replace(fault, state=State.ACCEPTED, quiet_since=int(now))
        if fault.check in checks and fault.state is not State.SUSPECTED
        else fault
        for fault in record.faults
    )
    return replace(record, faults=tuple(faults))


def open_faults(stored: Stored) -> tuple[Fault, ...]:
    """Lists all that is recorded, since a command cannot know what the configuration hides."""
    record = read_record(stored.health)
    recorded = record.faults if record else ()
    return distinct(one for one in recorded if one.state not in (State.SUSPECTED, State.ACCEPTED))


def awaits_acceptance(stored: Stored) -> bool:
    """Whether `accept` has written something that no master has taken in yet."""
    record = read_record(stored.health)
    faults = record.faults if record else ()
    return stored.baseline == ACCEPTED or any(one.state is State.ACCEPTED for one in faults)
