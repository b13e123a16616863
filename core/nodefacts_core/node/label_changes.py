"""The values that our writes have taken off a Node's labels. Such a write can strand a workload."""

from collections.abc import Mapping
from typing import NamedTuple

from nodefacts_core.health.label_names import HEALTH_LABELS
from nodefacts_core.health.verdicts import Status
from nodefacts_core.node.history import OF_HARDWARE, ValueChange, key_of, read_history
from nodefacts_core.node.outputs import Kind, OutputKey
from nodefacts_core.node.ownership import HISTORY


class LabelChange(NamedTuple):
    """The labels of one node that lost their values in one write, for one cause."""

    node: str
    # These three are as in the Node's history.
    time: int
    why: str
    producer: str
    values: Mapping[str, ValueChange]


def values_taken(changes: Mapping[OutputKey, ValueChange]) -> dict[str, ValueChange]:
    return {
        key.name: change
        for key, change in changes.items()
        if key.kind is Kind.LABEL and change.before is not None and not _ends_a_fault(key, change)
    }


def _ends_a_fault(key: OutputKey, change: ValueChange) -> bool:
    """A workload that selects on a fault, as a diagnostic does, is meant to run out of nodes."""
    return key.name in HEALTH_LABELS and change.before != Status.OK


def recorded_changes(node: str, annotations: Mapping[str, str]) -> list[LabelChange]:
    """Reads them from the Node's history, the oldest first."""
    found = []
    for entry in read_history(annotations.get(HISTORY)):
        changes = {key_of(stored): change for stored, change in entry.changes.items()}
        if entry.why not in OF_HARDWARE and (values := values_taken(changes)):
            found.append(LabelChange(node, entry.time, entry.why, entry.producer, values))
    return found
