"""What `report` draws, as the master sends it."""

from collections.abc import Iterable
from enum import StrEnum
from typing import TypedDict

import msgspec

from nodefacts_core.fleet.outliers import Spread
from nodefacts_core.reports.health import Standing
from nodefacts_core.reports.timeline import Timeline


class Mark(StrEnum):
    """How a GPU, a node or a finding is drawn. The gravest comes first."""

    FAIL = "fail"
    MISSING = "missing"
    WARN = "warn"
    UNKNOWN = "unknown"
    OK = "ok"
    # No check covers it.
    UNCHECKED = "unchecked"


class Finding(msgspec.Struct, frozen=True, array_like=True):
    # It is empty for a finding of a group of nodes, or of the master.
    node: str
    mark: Mark
    # A check's name, or a few words.
    kind: str
    text: str
    next_step: str


class DrawnNode(msgspec.Struct, array_like=True):
    name: str
    # It says what kind of place it is, as in `Rack r12`. It is empty if none is known.
    rack: str
    standing: Standing
    gpus: list[Mark]


class RailHost(msgspec.Struct, frozen=True, array_like=True):
    name: str
    is_a_node: bool
    # The switches of each adapter that is not on its rail. They are empty for a missing cable.
    odd: dict[str, str]


class RailGroup(TypedDict):
    name: str
    # The leaves of each adapter.
    rails: dict[str, str]
    hosts: list[RailHost]


class FleetReport(TypedDict):
    time: str
    nodes: list[DrawnNode]
    findings: list[Finding]
    spreads: list[Spread]
    rails: list[RailGroup]
    timeline: Timeline
    # What the page lacks, and why.
    notes: list[str]


_GRAVITY = {mark: rank for rank, mark in enumerate(Mark)}


def gravity(mark: Mark) -> int:
    """The gravest has the lowest number."""
    return _GRAVITY[mark]


def gravest(marks: Iterable[Mark]) -> Mark:
    return min(marks, key=gravity, default=Mark.OK)
