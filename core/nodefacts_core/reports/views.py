"""What commands print as JSON and YAML. The keys are a promised interface, and only ever grow.

A report that the core works out has its type beside it. These are put together elsewhere.
"""

from typing import TypedDict

from nodefacts_core.base.errors import Problem
from nodefacts_core.facts.nodefeature import FeaturesJson
from nodefacts_core.node.outputs import Kind


class HeldFacts(TypedDict):
    features: FeaturesJson
    problems: list[Problem]


class KeyView(TypedDict):
    kind: Kind
    key: str


class NodeKeys(TypedDict):
    name: str
    keys: list[KeyView]


class TakeoverView(TypedDict):
    """`adopt`, `approve` and `prune` all print this."""

    dryRun: bool
    nodes: list[NodeKeys]
    failed: dict[str, str]


class UngateView(TypedDict):
    dryRun: bool
    pods: list[str]
    jobs: list[str]


class SnapshotView(TypedDict):
    path: str
    files: int
    warnings: list[str]


class SanitizeView(TypedDict):
    text: str
    value: str
