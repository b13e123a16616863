"""What `status` prints. An older master's answer lacks the keys that are not required."""

from typing import NotRequired, TypedDict

from nodefacts_core.base.errors import Problem
from nodefacts_core.gate.decision import Cause, Stage
from nodefacts_core.node.outputs import Kind


class WaitingLoss(TypedDict):
    kind: Kind
    key: str
    step: Stage
    cause: Cause
    why: str
    secondsLeft: int
    waits: str


class GpuSummary(TypedDict):
    gpus: int
    model: str
    driver: str


class NodeLine(GpuSummary):
    name: str
    connected: bool
    # None if it has never reported to this master.
    secondsSinceHeard: int | None
    agentVersion: str
    # Why each unknown section is so.
    unknown: dict[str, str]
    problems: list[Problem]
    waiting: NotRequired[list[WaitingLoss]]
    held: list[str]
    contested: list[str]
    unwritten: int


class FaultView(TypedDict):
    subject: str
    message: str
    partial: bool


class MasterLine(TypedDict):
    version: str
    leading: NotRequired[bool]
    faults: NotRequired[list[FaultView]]
    dryRun: bool
    configErrors: list[str]
    brokenRules: dict[str, str]
    agentsWithoutNode: list[str]


class StatusSummary(TypedDict):
    nodes: int
    # Those on which no agent is meant to run. They are neither listed nor counted in `nodes`.
    outOfScope: NotRequired[int]
    connected: int
    neverReported: int
    gpus: int
    withProblems: int
    waiting: NotRequired[int]
    held: int
    contested: int


class StatusView(TypedDict):
    master: MasterLine
    summary: StatusSummary
    nodes: list[NodeLine]
