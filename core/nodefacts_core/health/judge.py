"""A node's health and its next record, as a pure function of its facts and its record."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from nodefacts_core.facts.model import Facts, SectionState
from nodefacts_core.health import sight
from nodefacts_core.health.baseline import Baseline
from nodefacts_core.health.census import Census, unread_parts
from nodefacts_core.health.changes import changes_of
from nodefacts_core.health.checks import Level
from nodefacts_core.health.episodes import Turn, ended_by, with_episodes, without_the_old
from nodefacts_core.health.expectation import Expectation
from nodefacts_core.health.faults import (
    EXPECT,
    LOG,
    NO_LINE,
    PORTS,
    REPEATS,
    Fault,
    Finding,
    Key,
    Tuning,
    Weight,
    distinct,
)
from nodefacts_core.health.life import State
from nodefacts_core.health.log import LogJudge
from nodefacts_core.health.machine import (
    Identities,
    identities_of,
    is_of_another_type,
    next_machine,
)
from nodefacts_core.health.reading import Reading
from nodefacts_core.health.record import MOST_FAULTS, Ending, Past, Record, Stored, write_record
from nodefacts_core.health.repeats import next_failures, recent_failures, repeated_faults
from nodefacts_core.health.sections import boot_of, log_events
from nodefacts_core.health.states import StateJudge, by_key
from nodefacts_core.health.unexpected import Unexpected
from nodefacts_core.health.verdicts import (
    Hardware,
    Health,
    Status,
    Verdict,
    as_shown,
    degraded_by,
    is_of_amd_alone,
)
from nodefacts_core.health.waits import Timers

# A pause of the GPU Operator is honoured for this many seconds.
LONGEST_PAUSE = 3600
_INHERITED = Verdict(
    Status.PENDING,
    "the Node was already labelled degraded, and not all of its hardware can be read to find the "
    "cause",
)


class Context(NamedTuple):
    """What a judgement needs beside the facts and the record."""

    timers: Timers
    tuning: Tuning
    is_paused: bool
    instance_type: str
    expected: Expectation | None
    # The hardware that the Node calls `ok` now, and that which it calls degraded.
    shown_ok: Collection[Hardware]
    shown_degraded: Collection[Hardware]
    # The names of our taints on the Node, and of our conditions that are False.
    marks: tuple[str, ...]


class _Advanced(NamedTuple):
    """The record after a reading, and what else the verdicts need of that reading."""

    baseline: Baseline
    turn: Turn
    findings: dict[Key, Finding]
    # The vendors whose GPUs could be counted.
    counted: Collection[str]
    seen: Identities


def is_pause_overdue(record: Record | None, now: float) -> bool:
    return bool(record and record.paused_since and now >= record.paused_since + LONGEST_PAUSE)


def judge(reading: Reading, facts: Facts, past: Past, context: Context) -> Health:
    """`reading` is made from `facts`, which also have what is the node's own."""
    before = past.record or Record(1, inherited=tuple(context.shown_degraded))
    baseline, turn, findings, counted, seen = _advanced(reading, facts, past, context)
    record, tuning, log = turn.after, context.tuning, facts["health.log"]

    confirmed = [one for one in record.faults if one.state is not State.SUSPECTED]
    faults = as_shown(confirmed, tuning)
    unsure = _unsure(record, findings, faults, tuning) if findings or record.faults else ()
    inherited = tuple(
        hardware
        for hardware in before.inherited
        if not (turn.is_new_boot or sight.is_read_whole(hardware, reading, log, unsure))
    )
    in_view = [one for one in unsure if one.key in findings]
    gpu = sight.of_gpus(reading, baseline, counted, log, in_view)
    gpu = _with_faults(gpu, Hardware.GPU, faults, inherited, context)
    rdma = sight.of_ports(reading, baseline, in_view)
    rdma = _with_faults(rdma, Hardware.RDMA, faults, inherited, context)

    is_paused = context.is_paused and reading.nvidia.has_gpus
    is_unverified = any(one.state is State.UNVERIFIED for one in faults)
    record = replace(
        record,
        paused_since=(before.paused_since or context.timers.now) if is_paused else 0,
        is_pause_overdue=is_paused and is_pause_overdue(before, context.timers.now),
        inherited=inherited,
        lifted=(before.lifted or context.marks) if is_unverified else (),
    )
    if (record.ended or record.failures) and record != before:
        record = without_the_old(record, turn.now, tuning.repeat_window)
    # A node that has no such hardware keeps no record, so its reboot writes nothing.
    is_worth_keeping = baseline.parts or record.faults or record.ended or gpu or rdma
    is_honoured = is_paused and not record.is_pause_overdue
    # An inherited fault must not keep the driver's pod away either.
    lacks_driver = any(vendor.is_driver_unloaded for vendor in reading.vendors)
    return Health(
        gpu=gpu,
        rdma=rdma,
        faults=faults,
        unsure=unsure,
        hidden=sum(not tuning.counts(one) for one in confirmed),
        is_incomplete=bool(inherited) and not lacks_driver,
        returning=before.lifted,
        is_pause_overdue=record.is_pause_overdue,
        are_adapters_away=rdma is not None and not reading.ports.has_ports,
        is_of_amd_alone=is_of_amd_alone(baseline),
        baseline=baseline,
        stored=Stored(baseline.text, write_record(record) if is_worth_keeping else None),
        opened=_opened(faults, before) if faults else (),
        has_new_state_fault=_has_new_state_fault(turn),
        failures=_failure_counts(turn, tuning) if record.failures else {},
        record=record if faults else None,
        changes=tuple(changes_of(turn, seen)),
        due=min(context.timers.running, default=None),
        pause_ends=record.paused_since + LONGEST_PAUSE if is_honoured else None,
    )


def _advanced(reading: Reading, facts: Facts, past: Past, context: Context) -> _Advanced:
    """Takes the machine, the baseline and each fault one reading on."""
    before, timers, tuning = past.record or Record(1), context.timers, context.tuning
    boot, seen = boot_of(facts), identities_of(reading, facts)
    is_other_boot = boot.id not in ("", before.boot)
    # A record that was made under an agent that sent no boot id may well be of this boot.
    is_new_boot = is_other_boot and (bool(before.boot) or boot.is_starting)

    machine = next_machine(before, reading, facts, context.instance_type, is_new_boot)
    baseline = Baseline() if is_of_another_type(before, machine, reading, seen) else past.baseline
    # `accept` empties the baseline too, and leaves the rest of the record as it is.
    is_new_baseline = not baseline.parts and (baseline.is_accepted or bool(before.devices))
    is_first = is_new_baseline or past.record is None
    unread = unread_parts(baseline, reading) if is_first else set(before.unread)
    census = Census(baseline, before, unread, timers)
    for vendor in reading.vendors:
        census.count_gpus(vendor, seen[vendor.name])
    census.count_ports(reading.ports, seen[PORTS], is_new_boot)
    baseline = census.baseline

    states = StateJudge(reading, seen, census, baseline, boot, timers, is_new_boot, is_new_baseline)
    findings = states.findings(tuning)
    unexpected = Unexpected(context.expected, facts, reading, baseline, boot, findings.values())
    findings |= by_key(unexpected.findings(context.shown_ok), tuning)
    of_states = [one for one in before.faults if one.source not in (LOG, REPEATS)]
    faults = states.advance(of_states, findings, unexpected)

    is_log_read = facts["health.log"].state is not SectionState.UNKNOWN
    events = list(log_events(facts, boot)) if is_log_read else None
    # A boot closes every fault of the log, and numbers its lines anew.
    logged = [] if is_new_boot else [one for one in before.faults if one.source == LOG]
    judged = NO_LINE if is_new_boot else before.line
    lines = LogJudge(events, boot, reading, baseline, timers, judged)
    faults += (one for one in lines.advance(logged, tuning) if one.device not in census.dropped)

    record = Record(
        v=1,
        machine=machine,
        boot=boot.id or before.boot,
        boot_seen=timers.now if is_new_boot else before.boot_seen,
        devices={part: devices for part, devices in census.devices.items() if devices},
        rises=census.rises,
        unread=tuple(sorted(census.unread)),
        faults=_the_worst([_named(fault, census.devices) for fault in faults]),
        line=lines.judged,
    )
    turn = Turn(before, record, timers.now, is_new_boot)
    if is_new_baseline:
        why = Ending.ACCEPTED if baseline.is_accepted else Ending.REPLACED
        turn = turn._replace(fresh_baseline=why)
    if record.faults or before.faults or before.ended or before.failures:
        turn = _with_its_past(turn, reading, seen, tuning)
    return _Advanced(baseline, turn, findings, census.present.keys(), seen)


def _with_its_past(turn: Turn, reading: Reading, seen: Identities, tuning: Tuning) -> Turn:
    """Adds what outlasts a fault: its episode, and its place in its card's count of failures."""

    def having(**fields: object) -> Turn:
        return turn._replace(after=replace(turn.after, **fields))

    turn = having(faults=with_episodes(turn))
    turn = having(failures=next_failures(turn, reading, tuning))
    if repeated := list(repeated_faults(turn, reading, seen, tuning)):
        turn = having(faults=_the_worst((*repeated, *turn.after.faults)))
        turn = having(faults=with_episodes(turn))
    return having(ended=ended_by(turn))


def _has_new_state_fault(turn: Turn) -> bool:
    known = {(one.key, one.since) for one in turn.before.faults}
    of_states = (one for one in turn.after.faults if one.source not in (LOG, REPEATS, EXPECT))
    return any((one.key, one.since) not in known for one in of_states)


def _failure_counts(turn: Turn, tuning: Tuning) -> dict[str, int]:
    recent = recent_failures(turn.after, turn.now, tuning)
    return {uuid: len(failures) for uuid, failures in recent.items()}


def _named(fault: Fault, devices: Identities) -> Fault:
    """A fault keeps the card that it began on, so that one that is lost or swapped is named."""
    # An expectation is of a place, whichever card is in it.
    if fault.source == EXPECT:
        return fault
    name = f"{fault.device}/{fault.subject}" if fault.source == PORTS else fault.device
    device = next((part[name] for part in devices.values() if name in part), None)
    if device is None or (fault.uuid and fault.source == LOG) or not device.uuid:
        return fault
    return replace(fault, uuid=device.uuid, serial=device.serial)


def _the_worst(faults: Iterable[Fault]) -> tuple[Fault, ...]:
    """A failure that is only suspected goes before any warning, or its wait would never end."""
    ranked = sorted(faults, key=lambda one: (one.level is Level.FAIL, one.gravity), reverse=True)
    return tuple(ranked[:MOST_FAULTS])


def _unsure(
    record: Record, findings: dict[Key, Finding], faults: Sequence[Fault], tuning: Tuning
) -> tuple[Fault, ...]:
    suspected = (one for one in record.faults if one.state is State.SUSPECTED)
    hints = (one.fault for one in findings.values() if one.weight is Weight.HINT)
    known = {fault.identity for fault in faults}
    return tuple(one for one in as_shown((*suspected, *hints), tuning) if one.identity not in known)


def _opened(faults: Sequence[Fault], before: Record) -> tuple[Fault, ...]:
    earlier = {one.identity: one.state for one in distinct(before.faults)}

    def is_news(fault: Fault) -> bool:
        was = earlier.get(fault.identity, State.CLOSED)
        is_relapse = was is State.FADED and fault.state is not State.FADED
        return is_relapse or was in (State.CLOSED, State.SUSPECTED)

    return tuple(filter(is_news, faults))


def _with_faults(
    seen: Verdict | None,
    hardware: Hardware,
    faults: Sequence[Fault],
    inherited: Collection[str],
    context: Context,
) -> Verdict | None:
    """`seen` is the verdict for the case that no check fails."""
    is_awaited = seen is not None and seen.status is Status.PENDING
    degraded = degraded_by(faults, hardware)
    # An inherited remedy may be for a fault that only the awaited answer has.
    if hardware in inherited and (is_awaited or not degraded):
        return _INHERITED
    if degraded:
        return degraded._replace(but_for_faults=seen.status if seen else None)
    # A pause can last for an hour, in which the Node must not show a fault that has closed.
    if seen and is_awaited and context.is_paused and hardware in context.shown_degraded:
        return seen._replace(status=Status.UNKNOWN)
    return seen
