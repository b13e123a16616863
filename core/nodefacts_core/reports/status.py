"""What `status` prints. An older master's answer lacks the keys that are not required."""

from typing import NamedTuple, NotRequired, TypedDict

from nodefacts_core.base.errors import Problem
from nodefacts_core.base.tallies import lists_by_key
from nodefacts_core.fleet.outliers import OutliersView
from nodefacts_core.gate.decision import Cause, Stage
from nodefacts_core.node.outputs import Kind
from nodefacts_core.reports.check import CheckView
from nodefacts_core.reports.faults import IncidentLine
from nodefacts_core.reports.health import HealthView, Standing, miscounts, standing_of, tally_of
from nodefacts_core.version import VERSION

# These findings of `check` repeat what the master says in more detail.
SAID_BY_THE_MASTER = ("gpu-degraded", "rdma-degraded", "change-held", "two-owners")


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


class HeldByHand(TypedDict):
    reason: str
    by: str
    since: str
    # It is False once someone has removed the taint by other means.
    isTainted: bool


class NodeLine(GpuSummary):
    name: str
    # It is None for a user who may not ask the master, as are the totals that only it knows.
    connected: bool | None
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
    # These three are left out where there is nothing to say. The first is the seconds until a
    # quiet agent has had its turn with a new leader.
    returnsWithin: NotRequired[int]
    quarantine: NotRequired[HeldByHand]
    podsUnknown: NotRequired[str]
    # The command adds these: what `health`, `check` and `outliers` make of the node.
    health: NotRequired[Standing]
    findings: NotRequired[list[str]]
    differsIn: NotRequired[list[str]]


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
    # What the ledger and the Events for pods and workloads lack. No label depends on these.
    missing: NotRequired[list[str]]


class StatusSummary(TypedDict):
    nodes: int
    # Those on which no agent is meant to run. They are neither listed nor counted in `nodes`.
    outOfScope: NotRequired[int]
    connected: int | None
    neverReported: int | None
    # So many of those may only be waiting for their turn with a new leader.
    returning: NotRequired[int]
    gpus: int
    withProblems: int
    waiting: NotRequired[int]
    held: int
    contested: int | None


class CheckTotals(TypedDict):
    errors: int
    warnings: int


class Overview(TypedDict):
    """The totals of three other commands. One that could not be run is in `notRun`, with why."""

    health: NotRequired[dict[Standing, int]]
    check: NotRequired[CheckTotals]
    outliers: NotRequired[int]
    # The groups of `expect` whose number of nodes is wrong, in words. It is left out if none is.
    miscounts: NotRequired[list[str]]
    notRun: dict[str, str]


class Versions(TypedDict):
    command: str
    # The nodes whose agent runs another version than the master, by that version.
    otherAgents: dict[str, list[str]]


class StatusView(TypedDict):
    master: MasterLine | None
    summary: StatusSummary
    nodes: list[NodeLine]
    incidents: NotRequired[list[IncidentLine]]
    overview: NotRequired[Overview]
    # The command adds this.
    versions: NotRequired[Versions]


class Asked(NamedTuple):
    """The answers of the other commands. Each is None if it could not be run."""

    health: HealthView | None
    check: CheckView | None
    outliers: OutliersView | None
    not_run: dict[str, str]


def versions_in(view: StatusView) -> Versions:
    usual = ("", view["master"]["version"] if view["master"] else "")
    others = (node for node in view["nodes"] if node["agentVersion"] not in usual)
    by_version = lists_by_key((node["agentVersion"], node["name"]) for node in others)
    return {"command": VERSION, "otherAgents": dict(sorted(by_version.items()))}


def add_overview(view: StatusView, asked: Asked) -> None:
    overview: Overview = {"notRun": asked.not_run}
    lines = {line["name"]: line for line in view["nodes"]}
    if asked.health:
        overview["health"] = tally_of(asked.health["nodes"])
        if wrong := miscounts(asked.health):
            overview["miscounts"] = wrong
        for node in (one for one in asked.health["nodes"] if one["name"] in lines):
            lines[node["name"]]["health"] = standing_of(node)
    if asked.check:
        overview["check"] = {"errors": asked.check["errors"], "warnings": asked.check["warnings"]}
        for finding in (one for one in asked.check["findings"] if one.node in lines):
            lines[finding.node].setdefault("findings", []).append(finding.code)
    if asked.outliers:
        overview["outliers"] = len({one["node"] for one in asked.outliers["outliers"]})
        for outlier in (one for one in asked.outliers["outliers"] if one["node"] in lines):
            lines[outlier["node"]].setdefault("differsIn", []).append(outlier["trait"])
    view["overview"] = overview
