"""Moving ownership between NFD and us, and giving it up. Each is one plan for one Node."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from nodefacts_core.base.text import count, some
from nodefacts_core.health.baseline import ACCEPTED
from nodefacts_core.kube.syntax import unprefixed
from nodefacts_core.labelers.health import HEALTH_LABELS
from nodefacts_core.labelers.nvidia.node_wide import NVML_PREFIXES
from nodefacts_core.labelers.nvidia.state import HEALTH, ON_PCI
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import Kind, OutputKey
from nodefacts_core.node.ownership import (
    APPROVED,
    BASELINE,
    LISTS,
    NFD,
    OURS,
    awaiting_approval,
    read_lists,
    read_ownership,
    read_risks,
    write_lists,
    write_risks,
)
from nodefacts_core.node.protection import DEFAULT_LABELS
from nodefacts_core.planning.claims import checked_ownership, could_be_ours
from nodefacts_core.planning.conditions import condition_changes
from nodefacts_core.planning.plan import Plan, record_changes

STOP_NFD = (
    "If nfd-master runs, stop it in its chart's values (under the GPU Operator, "
    "node-feature-discovery.master.replicaCount=0), since an upgrade undoes `kubectl scale`."
)
LEAVE_NFD = f"{STOP_NFD} Then run `nodefacts preflight`, and `nodefacts adopt` once that is clean."
_NFD_RECORDS = (
    *(NFD + name for name in LISTS.values()),
    f"{NFD}master.version",
    f"{NFD}worker.version",
)


def adopt(node: LabelledNode) -> tuple[Plan, Collection[OutputKey]]:
    """Take NFD's lists. Its keys count as inherited until we produce them ourselves."""
    theirs, ours = read_lists(node.annotations, NFD), read_ownership(node.annotations)
    if not theirs:
        return Plan(node), ()
    inherited = ours.inherited | (theirs.keys() - ours.keys.keys())
    records = record_changes(node, replace(ours, keys={**theirs, **ours.keys}, inherited=inherited))
    records |= {name: None for name in _NFD_RECORDS if name in node.annotations}
    return Plan(node, records=records, exact=True), theirs.keys()


def still_nfds(annotations: Mapping[str, str]) -> str:
    """Says that NFD lists keys on a node. Empty if it lists none."""
    names = sorted(name for _, name in read_lists(annotations, NFD))
    if not names:
        return ""
    protected = [unprefixed(name) for name in names if name in DEFAULT_LABELS]
    among = f", {some(protected)} among them" if protected else ""
    return f"NFD lists {count(len(names), 'key')} as its own{among}, so nodefacts leaves them alone"


def hand_back(node: LabelledNode) -> tuple[Plan, Collection[OutputKey]]:
    # NFD removes whatever its lists name, so they get no key that we could not have written.
    owned, _ = checked_ownership(node)
    # Nobody would take back a fault or keep a condition right, so those go.
    faults = [(Kind.LABEL, name) for name in HEALTH_LABELS if _names_a_fault(name, node)]
    gone = [key for key in faults if key in owned.keys]
    ours = {key: value for key, value in owned.keys.items() if key not in gone}
    records = _without_our_records(node)
    if ours:
        records |= write_lists({**read_lists(node.annotations, NFD), **ours}, NFD)
    changes = dict.fromkeys(gone) | condition_changes(node, {}).changes
    return Plan(node, changes, records, exact=True), ours.keys()


def _names_a_fault(label: str, node: LabelledNode) -> bool:
    return node.labels.get(label, "ok") not in ("ok", "unknown")


def prune(node: LabelledNode) -> tuple[Plan, Collection[OutputKey]]:
    gone = removable(node, read_lists(node.annotations, OURS))
    gone += condition_changes(node, {}).changes
    return Plan(node, dict.fromkeys(gone), _without_our_records(node), exact=True), gone


def prune_inherited(
    node: LabelledNode, keep: Collection[OutputKey] = ()
) -> tuple[Plan, Collection[OutputKey]]:
    ours = read_ownership(node.annotations)
    pruned = ours.inherited.difference(keep)
    if not pruned:
        return Plan(node), ()
    kept = {key: value for key, value in ours.keys.items() if key not in pruned}
    records = record_changes(node, replace(ours, keys=kept, inherited=ours.inherited - pruned))
    gone = removable(node, pruned)
    return Plan(node, dict.fromkeys(gone), records, exact=True), gone


def too_early_to_prune(node: LabelledNode, force: bool) -> str:
    """Why a node's inherited keys may be ones that we would produce once we know its facts."""
    ours = read_ownership(node.annotations)
    if ours.is_all_inherited:
        return "no master has labelled it yet; its agent must report, and a dry run must end"
    gpus_unread = ON_PCI in node.labels and node.labels.get(HEALTH, "unknown") == "unknown"
    if (
        gpus_unread
        and not force
        and any(name.startswith(NVML_PREFIXES) for _, name in ours.inherited)
    ):
        return "NVML has not answered on it yet; wait, or use --force to lose its GPU labels"
    return ""


def approve(node: LabelledNode, only: Collection[str] = ()) -> tuple[Plan, Collection[OutputKey]]:
    keys = {
        key for key in awaiting_approval(node) if not only or not _spellings(key).isdisjoint(only)
    }
    if not keys:
        return Plan(node), ()
    approved = write_risks(keys | read_risks(node.annotations, APPROVED))
    return Plan(node, records={APPROVED: approved}, exact=True), keys


def accept(node: LabelledNode) -> tuple[Plan, Collection[OutputKey]]:
    """Empty the baseline. The master makes a new one from the node's present facts."""
    if node.annotations.get(BASELINE) in (None, ACCEPTED):
        return Plan(node), ()
    return Plan(node, records={BASELINE: ACCEPTED}, exact=True), ()


def _spellings(key: OutputKey) -> set[str]:
    """A label may be named without the default namespace, and a taint without its effect."""
    _, name = key
    return {name, unprefixed(name), name.partition(":")[0]}


def removable(node: LabelledNode, keys: Collection[OutputKey]) -> list[OutputKey]:
    theirs = read_lists(node.annotations, NFD)
    present = ((kind, name) for kind, name in keys if name in node.values(kind))
    return [key for key in present if key not in theirs and could_be_ours(key, node)]


def _without_our_records(node: LabelledNode) -> dict[str, str | None]:
    return {name: None for name in node.annotations if name.startswith(OURS)}
