"""A node's health and its next record, as a pure function of its facts and its record."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from nodefacts_core.facts.model import Code, Facts, Section, SectionState
from nodefacts_core.health.baseline import Baseline
from nodefacts_core.health.census import Census, unread_parts
from nodefacts_core.health.checks import Level
from nodefacts_core.health.faults import LOG, NO_LINE, PORTS, Fault, Tuning, Weight
from nodefacts_core.health.life import State
from nodefacts_core.health.log import LogJudge
from nodefacts_core.health.machine import identities_of, is_of_another_type, next_machine
from nodefacts_core.health.reading import Reading
from nodefacts_core.health.record import (
    MOST_FAULTS,
    Device,
    Past,
    Record,
    Stored,
    write_record,
)
from nodefacts_core.health.sections import boot_of, log_events
from nodefacts_core.health.states import StateJudge
from nodefacts_core.health.vendor import Outage, Unreadable
from nodefacts_core.health.verdicts import (
    Hardware,
    Health,
    Status,
    Verdict,
    as_shown,
    degraded_by,
    hardware_of,
    is_of_amd_alone,
)
from nodefacts_core.health.waits import Timers, Wait

# A pause of the GPU Operator is honoured for this many seconds.
LONGEST_PAUSE = 3600
_INHERITED = Verdict(Status.PENDING, "it was degraded, and not all can be read to see why")


class Context(NamedTuple):
    """What a judgement needs beside the facts and the record."""

    timers: Timers
    tuning: Tuning
    is_paused: bool = False
    instance_type: str = ""
    # The hardware that the Node calls degraded. It counts only while there is no record.
    shown_degraded: Collection[Hardware] = ()


def is_pause_overdue(record: Record | None, now: float) -> bool:
    return bool(record and record.paused_since and now >= record.paused_since + LONGEST_PAUSE)


def judge(reading: Reading, facts: Facts, past: Past, context: Context) -> Health:
    """`reading` is made from `facts`, which also have what is the node's own."""
    timers, tuning = context.timers, context.tuning
    before = past.record or Record(1, inherited=tuple(context.shown_degraded))
    boot, seen = boot_of(facts), identities_of(reading, facts)
    # A record that was made under an agent that sent no boot id may well be of this boot.
    is_new_boot = boot.id not in ("", before.boot) and (bool(before.boot) or boot.is_starting)

    machine, baseline = (
        next_machine(before.machine, reading, facts, context.instance_type),
        past.baseline,
    )
    if is_of_another_type(before, machine, reading, seen):
        baseline = Baseline()
    # `accept` empties the baseline, and leaves the rest of the record as it is.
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
    faults = states.advance([one for one in before.faults if one.source != LOG], findings)

    log = facts["health.log"]
    events = None if log.state is SectionState.UNKNOWN else list(log_events(facts, boot))
    logged = [] if is_new_boot else [one for one in before.faults if one.source == LOG]
    lines = LogJudge(events, boot, reading.nvidia, timers, NO_LINE if is_new_boot else before.line)
    faults += (one for one in lines.advance(logged, tuning) if one.device not in census.dropped)

    recorded = _for_the_record(faults, census.devices)
    shown = as_shown((one for one in recorded if one.state is not State.SUSPECTED), tuning)
    suspected = (one for one in recorded if one.state is State.SUSPECTED)
    hints = (one.fault for one in findings.values() if one.weight is Weight.HINT)
    is_shown = {fault.identity for fault in shown}
    unsure = tuple(
        one for one in as_shown((*suspected, *hints), tuning) if one.identity not in is_shown
    )

    inherited = tuple(
        hardware
        for hardware in before.inherited
        if not (is_new_boot or _is_read_whole(hardware, reading, log, unsure))
    )
    gpu = _of_gpus(reading, baseline, census, log, [one for one in unsure if one.key in findings])
    rdma = _of_ports(reading, baseline)
    gpu = _with_faults(gpu, Hardware.GPU, shown, inherited)
    rdma = _with_faults(rdma, Hardware.RDMA, shown, inherited)

    is_paused = context.is_paused and reading.nvidia.has_gpus
    paused_since = (before.paused_since or timers.now) if is_paused else 0
    is_overdue = is_paused and is_pause_overdue(before, timers.now)
    record = Record(
        v=1,
        machine=machine,
        boot=boot.id or before.boot,
        devices={part: devices for part, devices in census.devices.items() if devices},
        unread=tuple(sorted(census.unread)),
        rises=census.rises,
        faults=recorded,
        line=lines.judged,
        paused_since=paused_since,
        is_pause_overdue=is_overdue,
        inherited=inherited,
    )
    # A node that has no such hardware keeps no record, so its reboot writes nothing.
    is_worth_keeping = baseline.parts or recorded or gpu or rdma
    earlier = {one.identity: one.state for one in as_shown(before.faults, tuning)}
    return Health(
        gpu=gpu,
        rdma=rdma,
        faults=shown,
        unsure=unsure,
        is_incomplete=bool(inherited),
        is_verified_again=any(_is_verified_again(one, earlier) for one in shown),
        is_pause_overdue=is_overdue,
        are_adapters_away=rdma is not None and not reading.ports.has_ports,
        is_of_amd_alone=is_of_amd_alone(baseline),
        baseline=baseline,
        stored=Stored(baseline.text, write_record(record) if is_worth_keeping else None),
        opened=tuple(one for one in shown if _is_opened(one, earlier)),
        due=min(timers.running, default=None),
        pause_ends=paused_since + LONGEST_PAUSE if is_paused and not is_overdue else None,
    )


_States = Mapping[tuple[str, str, str], State]


def _is_verified_again(fault: Fault, earlier: _States) -> bool:
    was_unverified = earlier.get(fault.identity) is State.UNVERIFIED
    return was_unverified and fault.state is State.OPEN and fault.level is Level.FAIL


def _is_opened(fault: Fault, earlier: _States) -> bool:
    was = earlier.get(fault.identity, State.CLOSED)
    is_relapse = was is State.FADED and fault.state is not State.FADED
    return is_relapse or was in (State.CLOSED, State.SUSPECTED)


def _for_the_record(
    faults: Iterable[Fault], devices: Mapping[str, Mapping[str, Device]]
) -> tuple[Fault, ...]:
    """The worst come first, and each names its card, so that one that is lost can be named."""
    named = []
    for fault in faults:
        name = f"{fault.device}/{fault.subject}" if fault.source == PORTS else fault.device
        device = next((part[name] for part in devices.values() if name in part), None)
        if device and device.uuid:
            named.append(replace(fault, uuid=device.uuid, serial=device.serial))
        else:
            named.append(fault)
    return tuple(sorted(named, key=lambda fault: fault.gravity, reverse=True)[:MOST_FAULTS])


def _is_read_whole(hardware: str, reading: Reading, log: Section, unsure: Sequence[Fault]) -> bool:
    if any(one.level is Level.FAIL and hardware_of(one) == hardware for one in unsure):
        return False
    if hardware == Hardware.RDMA:
        return reading.ports.is_read or _is_turned_off(reading.ports.unreadable)
    is_log_in = not log.pending or log.code is Code.TURNED_OFF
    vendors = reading.vendors_with_gpus(Baseline())
    return is_log_in and all(one.is_read_whole or _is_turned_off(one.unreadable) for one in vendors)


def _is_turned_off(unreadable: Unreadable | None) -> bool:
    return unreadable is not None and unreadable.outage is Outage.TURNED_OFF


def _of_gpus(
    reading: Reading, baseline: Baseline, census: Census, log: Section, unsure: Sequence[Fault]
) -> Verdict | None:
    """Returns the verdict for the case that no check fails."""
    if not (vendors := reading.vendors_with_gpus(baseline)):
        return None
    is_on = [vendor for vendor in vendors if not _is_turned_off(vendor.unreadable)]
    for vendor in is_on or vendors:
        if vendor.unreadable:
            return _unread(vendor.unreadable)
        is_accounted_for = all(gpu in vendor.answering for gpu in baseline.of(vendor.name))
        if vendor.name not in census.present and not is_accounted_for:
            return Verdict(Status.UNKNOWN, "the GPUs cannot be counted now")
    if log.is_awaited:
        return Verdict(Status.PENDING, "the kernel log has not been read yet")
    for fault in unsure:
        # A failure that the next readings will decide keeps a node from becoming `ok` meanwhile.
        is_due_soon = fault.state is State.SUSPECTED and fault.wait in (Wait.POLL, Wait.CONFIRM)
        if is_due_soon and fault.level is Level.FAIL and hardware_of(fault) is Hardware.GPU:
            return Verdict(Status.PENDING, "a fault has yet to be confirmed")
    first, *_ = is_on
    return Verdict(Status.OK, first.well_because)


def _of_ports(reading: Reading, baseline: Baseline) -> Verdict | None:
    """Returns the verdict for the case that no check fails."""
    if not (reading.ports.has_ports or baseline.ports):
        return None
    if reading.ports.unreadable:
        return _unread(reading.ports.unreadable)
    return Verdict(Status.OK, "no port that has been active is down or slower")


def _unread(unreadable: Unreadable) -> Verdict:
    is_awaited = unreadable.outage is Outage.AWAITED
    return Verdict(Status.PENDING if is_awaited else Status.UNKNOWN, unreadable.why)


def _with_faults(
    verdict: Verdict | None, hardware: Hardware, faults: Sequence[Fault], inherited: Collection[str]
) -> Verdict | None:
    if hardware not in inherited:
        return degraded_by(faults, hardware) or verdict
    # The Node's remedy may be for a fault that only the awaited answer has.
    is_awaited = verdict is not None and verdict.status is Status.PENDING
    return _INHERITED if is_awaited else degraded_by(faults, hardware) or _INHERITED
