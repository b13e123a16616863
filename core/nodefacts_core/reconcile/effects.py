"""What a step asks the master to do, beside writing its plan."""

from collections.abc import Sequence, Set
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from nodefacts_core.node.label_changes import LabelChange
from nodefacts_core.node.outputs import OutputKey
from nodefacts_core.rules.model import Rule


class Holds(NamedTuple):
    """The brake holds these changes on the node, and no others."""

    keys: Set[OutputKey]


class Counted(NamedTuple):
    """A loss passes now, and counts in the brake's window."""

    key: OutputKey


class Awaited(Enum):
    """What a loss at the gate waits for. The node gets its next step when that has come."""

    FRESH_REPORT = auto()
    FRESH_RULES = auto()
    COMPLETE_COUNT = auto()


class ForJobs(Enum):
    """What follows from a fault for the pods on its device."""

    # The agent asks the kubelet by itself only at a line of the kernel log.
    ASK_THE_KUBELET = auto()
    # The Node has its faults now, so the pods can be told and the ledger can follow.
    TELL = auto()


class EventReason(StrEnum):
    CHANGE_HELD = "ChangeHeld"
    EDIT_REVERTED = "EditReverted"
    GPU_DEGRADED = "GPUDegraded"
    HARDWARE_FAULT = "HardwareFault"
    OWNERSHIP_REFUSED = "OwnershipRefused"


class NodeEvent(NamedTuple):
    reason: EventReason
    message: str
    # Two Events with the same reason and occasion are one.
    occasion: str


class LogLevel(Enum):
    INFO = auto()
    WARNING = auto()
    # A warning that many nodes may have alike, so that it is logged only for the first few.
    PROBLEM = auto()


class LogLine(NamedTuple):
    level: LogLevel
    text: str


class RuleFailed(NamedTuple):
    rule: Rule
    why: str


class ValuesTaken(NamedTuple):
    """These labels have lost their values now, which may have stranded a workload."""

    changes: Sequence[LabelChange]


Effect = ValuesTaken | Holds | Counted | Awaited | ForJobs | NodeEvent | LogLine | RuleFailed


class RequeueReason(StrEnum):
    """Why a node must be looked at again although nothing else may happen."""

    GATE = "a loss waits at the gate"
    DAMPING = "flap damping defers a key"
    REFUSAL = "a refused key is tried again"
    GRACE = "the grace period ends"
    HEALTH = "a health check's wait ends"
    TEMPLATE = "a template has not run yet"
    PLANNING_BUDGET = "the node has used up its time for planning"


class Requeue(NamedTuple):
    after: float
    why: RequeueReason
