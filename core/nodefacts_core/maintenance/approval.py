"""A person's word on one Node: a held change may be made, or its hardware is as it should be."""

from collections.abc import Collection

from nodefacts_core.health.acceptance import with_accepted
from nodefacts_core.health.baseline import ACCEPTED
from nodefacts_core.health.record import read_record, write_record
from nodefacts_core.kube.syntax import unprefixed
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import OutputKey
from nodefacts_core.node.ownership import (
    APPROVED,
    BASELINE,
    HEALTH_RECORD,
    awaiting_approval,
    read_risks,
    write_risks,
)
from nodefacts_core.planning.plan import Plan


def approve(node: LabelledNode, only: Collection[str] = ()) -> tuple[Plan, Collection[OutputKey]]:
    keys = {
        key for key in awaiting_approval(node) if not only or not _spellings(key).isdisjoint(only)
    }
    if not keys:
        return Plan(node), ()
    approved = write_risks(keys | read_risks(node.annotations, APPROVED))
    return Plan(node, records={APPROVED: approved}, needs_version_check=True), keys


def accept(node: LabelledNode) -> tuple[Plan, Collection[OutputKey]]:
    """Empty the baseline. The master makes a new one from the node's present facts."""
    if node.annotations.get(BASELINE) in (None, ACCEPTED):
        return Plan(node), ()
    return Plan(node, records={BASELINE: ACCEPTED}, needs_version_check=True), ()


def accept_faults(
    checks: Collection[str], now: float, node: LabelledNode
) -> tuple[Plan, Collection[OutputKey]]:
    """Close the faults of these checks. Evidence that is still there will open them again."""
    record = read_record(node.annotations.get(HEALTH_RECORD))
    if record is None or (accepted := with_accepted(record, checks, now)) == record:
        return Plan(node), ()
    return Plan(node, records={HEALTH_RECORD: write_record(accepted)}, needs_version_check=True), ()


def _spellings(key: OutputKey) -> set[str]:
    """A label may be named without the default namespace, and a taint without its effect."""
    return {key.name, unprefixed(key.name), key.name.partition(":")[0]}
