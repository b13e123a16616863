"""How a workload has lost its last node, in words."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from nodefacts_core.kube.resources import GPU
from nodefacts_core.kube.syntax import NVIDIA
from nodefacts_core.node.history import ValueChange, cause_in_words, time_of
from nodefacts_core.node.label_changes import LabelChange
from nodefacts_core.waiting.roster import LiveWorkload

# The reason of the Event.
STRANDED = "Stranded"


@dataclass(frozen=True, slots=True)
class Stranding:
    node: str
    # It has only the labels that the workload needs. It is None where the write is not known, and
    # a pod shows that the node has once suited it.
    change: LabelChange | None
    # What keeps the workload off the node now.
    obstacle: str = ""

    def __str__(self) -> str:
        if self.change is None:
            return f"its pods run on {self.node}, which no longer matches ({self.obstacle})"
        change = self.change
        values = ", and ".join(_in_words(key, one) for key, one in change.values.items())
        causes = [*_gpu_changes(change.values), cause_in_words(change.why, change.producer)]
        return f"on {self.node}, {values} at {time_of(change.time)}. Cause: {'; '.join(causes)}"


def _in_words(key: str, change: ValueChange) -> str:
    before, after = (value or '""' for value in (change.before, change.after))
    if change.after is None:
        return f"{key}={before} was removed"
    return f"{key} changed from {before} to {after}"


def _gpu_changes(values: Mapping[str, ValueChange]) -> Iterator[str]:
    if any(_is_of_mig(key, change) for key, change in values.items()):
        yield "a MIG change"
    if any("-SHARED" in f"{change.before} {change.after}" for change in values.values()):
        yield "a change of GPU sharing"


def _is_of_mig(key: str, change: ValueChange) -> bool:
    # GPUs that are all split by MIG have no replicas.
    if key == f"{GPU}.replicas":
        return "0" in (change.before, change.after)
    return key.startswith(f"{NVIDIA}mig-") or "-MIG-" in f"{change.before} {change.after}"


def event_message(live: LiveWorkload, stranding: Stranding) -> str:
    workload = live.workload
    return (
        f"No node suits this {workload.kind} any more: {stranding}. New pods get no node until "
        "you change what it selects or asks for, or the node's change is undone."
    )
