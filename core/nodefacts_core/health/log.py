"""Faults from the kernel log."""

import re
from collections.abc import Iterator, Mapping

from nodefacts_core.base.text import integer
from nodefacts_core.facts.devices import is_for_nvml
from nodefacts_core.facts.model import Facts, Instance
from nodefacts_core.health.checks import Component, Fault, Level, Remedy
from nodefacts_core.health.xids import grade_sxid, grade_xid, recovery_action

# What comes before a message's own words.
_LEAD = re.compile(r"^(?:.*?Xid \([^)]*\): [0-9]+,? ?|NVRM: )")


def log_faults(facts: Facts, xid_levels: Mapping[int, Level]) -> Iterator[Fault]:
    # Handing a GPU to another driver resets it, and NVML can then no longer say so.
    handed_over = {
        card.get("address") for card in facts.instances("gpu.pci") if not is_for_nvml(card)
    }
    for entry in facts.instances("health.log"):
        if entry.get("kind") == "sxid":
            yield _sxid(entry)
        elif entry.get("kind") == "xid":
            recovered = "true" if entry.get("device") in handed_over else entry.get("recovered")
            yield from _xid(entry, recovered, xid_levels)


def _xid(entry: Instance, recovered: str | None, levels: Mapping[int, Level]) -> Iterator[Fault]:
    code, action = integer(entry.get("code", "")) or 0, integer(entry.get("recovery_action", ""))
    if action is None:
        check, grade = "xid", grade_xid(code, entry.get("severity", ""))
    else:
        check, grade = "recovery-action", recovery_action(action).grade
    # The log keeps an Xid after the reset that has mended it.
    can_recover = action is not None or grade.remedy is Remedy.RESET
    if can_recover and recovered == "true":
        return
    yield Fault(
        Component.GPU,
        entry.get("device", ""),
        check,
        levels.get(code, grade.level),
        grade.remedy,
        _detail(f"Xid {code}", entry),
        is_confirmed=not (can_recover and recovered == "unknown"),
    )


def _sxid(entry: Instance) -> Fault:
    code = integer(entry.get("code", "")) or 0
    level, remedy = grade_sxid(code, entry.get("severity", ""))
    detail = _detail(f"SXid {code}", entry)
    return Fault(Component.NVSWITCH, entry.get("device", ""), "sxid", level, remedy, detail)


def _detail(name: str, entry: Instance) -> str:
    words = _LEAD.sub("", entry.get("text", "")[:300]).rstrip(".")
    return f"{name}: {words}" if words else name
