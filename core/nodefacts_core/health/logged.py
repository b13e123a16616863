"""Which fault each line of the kernel log stands for, and on which device."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from nodefacts_core.health.checks import CHECKS, Clears, Component, Level
from nodefacts_core.health.faults import LOG, Fault, Key, finding
from nodefacts_core.health.lines import LINES
from nodefacts_core.health.reading import Reading
from nodefacts_core.health.sections import LogEvent
from nodefacts_core.health.xids import ALL_CLEARS, grade_sxid, grade_xid, recovery_action

# These are what comes before a message's own words.
_XID_LEAD = re.compile(r"^(?:.*?Xid \([^)]*\): [0-9]+,? ?|NVRM: )")
_LEAD = re.compile(r"^(?:NVRM: GPU|[-\w]+) [0-9a-f:.]{12,16}: (?:amdgpu: |\S+\(pid [0-9]+\): )?")


class Logged(NamedTuple):
    """The fault that some lines stand for, and the latest of their events."""

    fault: Fault
    latest: LogEvent


def faults_in(events: Sequence[LogEvent], reading: Reading) -> dict[Key, Logged]:
    """One error may be logged in several kinds of line. The first of them gives the words."""
    found: dict[Key, Logged] = {}
    names_a_card = any(event.kind in ("aer-gpu", "aer-nvswitch") for event in events)
    for event in sorted(events, key=lambda event: event.first):
        for fault in _faults_of(event, reading, names_a_card):
            lines = found.setdefault(fault.key, Logged(fault, event))
            if event.last > lines.latest.last:
                found[fault.key] = lines._replace(latest=event)
    return found


def ends(later: LogEvent, fault: Fault) -> bool:
    """Whether a later line says that a fault is over."""
    if later.device != fault.device:
        return False
    if fault.check == "xid":
        return later.kind == "xid" and later.code == ALL_CLEARS.get(fault.code)
    return fault.subject in LINES and later.kind == LINES[fault.subject].ended_by


def _faults_of(event: LogEvent, reading: Reading, names_a_card: bool) -> Iterator[Fault]:
    if event.kind in ("xid", "sxid") and event.recovery_action != 0:
        yield _numbered(event)
    if (line := LINES.get(event.kind)) is None:
        return
    words = _LEAD.sub("", event.text[:300]).rstrip(".")
    fault = finding(LOG, line.check, event.device, f'the kernel logged "{words}"').fault
    # Where the card's own state ends the fault, the kind of line says which driver to ask.
    subject = event.kind if CHECKS[line.check].clears is Clears.WORKS else ""
    fault = replace(fault, component=line.component, subject=subject)
    if line.component is not Component.PCIE:
        yield fault
    elif reading.cards is not None:
        yield from _below_a_port(fault, reading)
    elif not names_a_card:
        detail = f"{fault.detail}, and the cards below this port are not known"
        yield replace(fault, level=Level.WARN, detail=detail)


def _below_a_port(of_port: Fault, reading: Reading) -> Iterator[Fault]:
    """A port with only a disk or a plain network card below it concerns no verdict."""
    adapters = {port.device for port in reading.ports.listed.values()}
    detail = f"PCIe could not recover from a fatal error at {of_port.device}"
    for device, card in (reading.cards or {}).items():
        is_rdma = (device in adapters or card.driver == "mlx5_core") and not card.has_other_role
        is_judged = is_rdma or card.component is not Component.NIC
        if card.component and is_judged and of_port.device in (device, *card.bridges):
            yield replace(of_port, device=device, component=card.component, detail=detail)


def _numbered(event: LogEvent) -> Fault:
    component, name = Component.GPU, "Xid"
    if event.kind == "sxid":
        component, name = Component.NVSWITCH, "SXid"
        check, grade = "sxid", grade_sxid(event.code, event.severity)
    elif event.recovery_action is None:
        check, grade = "xid", grade_xid(event.code, event.severity)
    else:
        check, grade = "recovery-action", recovery_action(event.recovery_action).grade
    words = _XID_LEAD.sub("", event.text[:300]).rstrip(".")
    detail = f"{name} {event.code}: {words}" if words else f"{name} {event.code}"
    return replace(
        finding(LOG, check, event.device, detail).fault,
        component=component,
        subject=str(event.recovery_action or grade.level.value),
        level=grade.level,
        remedy=grade.remedy,
        code=event.code,
    )
