"""Holding one Node out of service on a person's word, and releasing it."""

from collections.abc import Collection, Iterator

import msgspec

from nodefacts_core.health.acceptance import open_faults
from nodefacts_core.health.checks import Level
from nodefacts_core.health.label_names import HEALTH, RDMA_HEALTH
from nodefacts_core.health.life import State
from nodefacts_core.health.verdicts import Hardware, Status, hardware_of
from nodefacts_core.node.history import ValueChange, Why, new_entry, read_history, write_history
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import OutputKey
from nodefacts_core.node.ownership import HISTORY, stored_health
from nodefacts_core.node.quarantine import PINS, QUARANTINE, TAINT, Quarantine, read_quarantine
from nodefacts_core.planning.plan import Plan

_LABELS = {Hardware.GPU: HEALTH, Hardware.RDMA: RDMA_HEALTH}


def hold(word: Quarantine, node: LabelledNode) -> tuple[Plan, Collection[OutputKey]]:
    """A node that is held already gets the new reason, and keeps the time since which it is."""
    earlier = read_quarantine(node.annotations)
    pinned = {name: node.annotations[name] for name in PINS if name in node.annotations}
    since = (earlier.since if earlier else 0) or word.since
    stored = Quarantine(1, word.reason, since, word.by, earlier.replaced if earlier else pinned)
    wanted = {QUARANTINE: msgspec.json.encode(stored).decode(), **dict.fromkeys(PINS, "true")}
    return _plan(node, "", dict(wanted), Why.QUARANTINE, word)


def release(word: Quarantine, node: LabelledNode) -> tuple[Plan, Collection[OutputKey]]:
    if any(standing_failures(node)):
        return Plan(node), ()
    wanted: dict[str, str | None] = {QUARANTINE: None}
    if earlier := read_quarantine(node.annotations):
        wanted |= {name: earlier.replaced.get(name) for name in PINS}
    return _plan(node, None, wanted, Why.RELEASE, word)


def is_held(node: LabelledNode) -> bool:
    return QUARANTINE in node.annotations or node.value(TAINT) is not None


def standing_failures(node: LabelledNode) -> Iterator[str]:
    """Yields the verified failures. An unverified one needs the driver, which the taint keeps off.

    The label says whether any counts, since a command cannot know what the configuration hides.
    """
    faults = open_faults(stored_health(node.annotations))
    for hardware, label in _LABELS.items():
        if node.labels.get(label) != Status.DEGRADED:
            continue
        failures = [
            one for one in faults if hardware_of(one) is hardware and one.level is Level.FAIL
        ]
        yield from (f"{one} [{one.check}]" for one in failures if one.is_verified_failure)
        if all(one.state is State.FADED for one in failures):
            yield f"its label {label} is degraded"


def _plan(
    node: LabelledNode,
    taint: str | None,
    annotations: dict[str, str | None],
    why: Why,
    word: Quarantine,
) -> tuple[Plan, Collection[OutputKey]]:
    changes = {} if node.value(TAINT) == taint else {TAINT: taint}
    records = {name: to for name, to in annotations.items() if node.annotations.get(name) != to}
    if changes or records:
        values = {key: ValueChange(node.value(key), to) for key, to in changes.items()}
        entry = new_entry(word.since, why, ": ".join(filter(None, (word.by, word.reason))), values)
        records[HISTORY] = write_history([*read_history(node.annotations.get(HISTORY)), entry])
    return Plan(node, changes, records, needs_version_check=True), changes
