"""Moving ownership between NFD and us. Each is one plan for one Node."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from nodefacts_core.base.text import count, some
from nodefacts_core.health.label_names import HEALTH_LABELS
from nodefacts_core.kube.syntax import unprefixed
from nodefacts_core.maintenance.pruning import without_our_records
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import OutputKey, label_key
from nodefacts_core.node.ownership import LISTS, NFD, read_lists, read_ownership, write_lists
from nodefacts_core.node.protection import DEFAULT_LABELS
from nodefacts_core.planning.claims import checked_ownership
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
    return Plan(node, records=records, needs_version_check=True), theirs.keys()


def still_nfds(annotations: Mapping[str, str]) -> str:
    """Says that NFD lists keys on a node, if it does."""
    names = sorted(key.name for key in read_lists(annotations, NFD))
    if not names:
        return ""
    protected = [unprefixed(name) for name in names if name in DEFAULT_LABELS]
    among = f", {some(protected)} among them" if protected else ""
    return f"NFD lists {count(len(names), 'key')} as its own{among}, so nodefacts leaves them alone"


def hand_back(node: LabelledNode) -> tuple[Plan, Collection[OutputKey]]:
    # NFD removes whatever its lists name, so they get no key that we could not have written.
    owned, _ = checked_ownership(node)
    # Nobody would take back a fault or keep a condition right, so those go.
    faults = [label_key(name) for name in HEALTH_LABELS if _names_a_fault(name, node)]
    gone = [key for key in faults if key in owned.keys]
    ours = {key: value for key, value in owned.keys.items() if key not in gone}
    records = without_our_records(node)
    if ours:
        records |= write_lists({**read_lists(node.annotations, NFD), **ours}, NFD)
    changes = dict.fromkeys(gone) | condition_changes(node, {}).changes
    return Plan(node, changes, records, needs_version_check=True), ours.keys()


def _names_a_fault(label: str, node: LabelledNode) -> bool:
    return node.labels.get(label, "ok") not in ("ok", "unknown")
