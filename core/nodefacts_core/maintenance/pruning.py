"""Removing what we own from one Node."""

from collections.abc import Collection
from dataclasses import replace

from nodefacts_core.gate.decision import Action, Cause, Loss
from nodefacts_core.health.label_names import HEALTH
from nodefacts_core.labelers.nvidia.node_wide import NVML_PREFIXES
from nodefacts_core.labelers.nvidia.state import ON_PCI
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import Kind, OutputKey
from nodefacts_core.node.ownership import NFD, OURS, read_lists, read_ownership
from nodefacts_core.node.protection import Protection
from nodefacts_core.planning.claims import could_be_ours
from nodefacts_core.planning.conditions import condition_changes
from nodefacts_core.planning.plan import Plan, record_changes


def prune(node: LabelledNode) -> tuple[Plan, Collection[OutputKey]]:
    gone = _removable(node, read_ownership(node.annotations).keys)
    gone += condition_changes(node, {}).changes
    return Plan(
        node, dict.fromkeys(gone), without_our_records(node), needs_version_check=True
    ), gone


def prune_inherited(
    node: LabelledNode, keep: Collection[OutputKey] = ()
) -> tuple[Plan, Collection[OutputKey]]:
    ours = read_ownership(node.annotations)
    pruned = ours.inherited.difference(keep)
    if not pruned:
        return Plan(node), ()
    kept = {key: value for key, value in ours.keys.items() if key not in pruned}
    records = record_changes(node, replace(ours, keys=kept, inherited=ours.inherited - pruned))
    gone = _removable(node, pruned)
    return Plan(node, dict.fromkeys(gone), records, needs_version_check=True), gone


def too_early_to_prune(node: LabelledNode, force: bool) -> str:
    """Why a node's inherited keys may be ones that we would produce once we know its facts."""
    ours = read_ownership(node.annotations)
    if ours.is_all_inherited:
        return "no master has labelled it yet; its agent must report, and a dry run must end"
    gpus_unread = ON_PCI in node.labels and node.labels.get(HEALTH, "unknown") == "unknown"
    has_gpu_labels = any(key.name.startswith(NVML_PREFIXES) for key in ours.inherited)
    if gpus_unread and has_gpu_labels and not force:
        return "NVML has not answered on it yet; wait, or use --force to lose its GPU labels"
    return ""


def held_from_pruning(node: LabelledNode, protection: Protection, force: bool) -> list[Loss]:
    """A command has no time to wait in and no window to count in, so `force` is the approval."""
    if force:
        return []
    return [
        Loss(key, Action.REMOVE, Cause.POLICY, protected_by)
        for key in sorted(_removable(node, read_ownership(node.annotations).inherited))
        if key.kind is Kind.LABEL
        and (protected_by := protection.reason(key.name, node.annotations))
    ]


def without_our_records(node: LabelledNode) -> dict[str, str | None]:
    return {name: None for name in node.annotations if name.startswith(OURS)}


def _removable(node: LabelledNode, keys: Collection[OutputKey]) -> list[OutputKey]:
    theirs = read_lists(node.annotations, NFD)
    present = (key for key in keys if node.value(key) is not None)
    return [key for key in present if key not in theirs and could_be_ours(key, node)]
