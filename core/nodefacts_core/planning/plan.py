"""The difference between what a Node has and what it should have, and the patches that close it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from nodefacts_core.base.errors import Problem, quoted
from nodefacts_core.config.device_plugin import CONFIG_LABEL
from nodefacts_core.kube.quantities import parse_quantity
from nodefacts_core.labelers.nvidia.operator import is_operators
from nodefacts_core.labelers.nvidia.state import comes_from_pci
from nodefacts_core.node.conditions import Condition
from nodefacts_core.node.desired import Desired
from nodefacts_core.node.model import LabelledNode, taint_key
from nodefacts_core.node.outputs import (
    BUILT_IN,
    Kind,
    Origin,
    OutputKey,
    origin_of,
    taint_json,
)
from nodefacts_core.node.ownership import (
    APPROVED,
    BASELINE,
    CONDITIONS,
    HELD,
    HISTORY,
    LISTS,
    LOST,
    NFD,
    OURS,
    STATE,
    Ownership,
    read_lists,
    read_lost,
    read_risks,
    write_lost,
    write_ownership,
    write_risks,
)
from nodefacts_core.node.registration import REGISTERED
from nodefacts_core.planning.conditions import condition_changes
from nodefacts_core.planning.registered import registration_record
from nodefacts_core.planning.room import fitted
from nodefacts_core.topology.sources.cloud import CLOUDS

# The lists of what is in a Node's status.
_STATUS_LISTS = (OURS + LISTS[Kind.RESOURCE], CONDITIONS)
_RECORDS = (*(OURS + name for name in LISTS.values()), STATE)


@dataclass(frozen=True, slots=True)
class Patch:
    """A merge patch of a Node, or of its status. One with conditions must be sent as strategic."""

    body: dict[str, Any]
    status: bool = False
    # Set if the patch may also go to a later version with this Node's labels and annotations.
    read_from: LabelledNode | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Plan:
    node: LabelledNode
    # New values, with None for a key that goes.
    changes: Mapping[OutputKey, str | None] = field(default_factory=dict)
    # Changes to the annotations that record ownership.
    records: Mapping[str, str | None] = field(default_factory=dict)
    # Whether the plan is right only if nobody has written the Node since it was read.
    exact: bool = False
    contested: tuple[Problem, ...] = ()
    # In full, the conditions that `changes` sets.
    conditions: Mapping[str, Condition] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.changes or self.records)

    def patches(self) -> list[Patch]:
        """One patch, unless taints and the status both change: no endpoint takes both."""
        if not self:
            return []
        changes: dict[Kind, dict[str, str | None]] = {kind: {} for kind in Kind}
        for (kind, name), value in self.changes.items():
            changes[kind][name] = value
        annotations = fitted({**changes[Kind.ANNOTATION], **self.records}, self.node.annotations)
        if not (self.changes or annotations):
            return []
        metadata = {"labels": changes[Kind.LABEL], "annotations": annotations}
        status = self._status(changes[Kind.RESOURCE], changes[Kind.CONDITION])
        if not changes[Kind.TAINT]:
            # Records are written only to the version that they were read from. They are replaced
            # whole, so an old view would drop a key from them, and nothing would ever remove it.
            # The history is exempt: only we write it, and nothing is decided by it.
            is_guarded = self.exact or bool(self.records.keys() - {HISTORY})
            body = self._body(metadata, is_guarded)
            if status:
                return [Patch(body | {"status": status}, True)]
            if is_guarded and not _removes(self.changes, self.records):
                return [Patch(body, read_from=self.node)]
            return [Patch(body)]
        later = []
        if status:
            # Each list is written together with what it lists, so a crash in between loses nothing.
            listed = {name: annotations.pop(name) for name in _STATUS_LISTS if name in annotations}
            body = self._body({"annotations": listed}, False)
            later.append(Patch(body | {"status": status}, True))
        # The list is replaced whole, so this must fail if another owner has changed it.
        spec = {"spec": {"taints": self._taints(changes[Kind.TAINT])}}
        return [Patch(self._body(metadata, True) | spec), *later]

    def _status(
        self, resources: Mapping[str, str | None], conditions: Mapping[str, str | None]
    ) -> dict[str, Any]:
        # The kubelet copies a new resource to allocatable, but not always a change or a removal.
        status: dict[str, Any] = {"capacity": resources, "allocatable": resources}
        status["conditions"] = [
            self.conditions[name].as_json(name) if value else {"type": name, "$patch": "delete"}
            for name, value in conditions.items()
        ]
        return {part: body for part, body in status.items() if body}

    def is_echo_of(self, node: LabelledNode) -> bool:
        """Whether that Node is this plan's own write, so that planning it again gives nothing."""
        # Some labels are read in planning, and a file or a rule may be what sets them.
        if self.exact or any(k is not Kind.LABEL or _is_read(name) for k, name in self.changes):
            return False
        labels = {**self.node.labels, **{name: value for (_, name), value in self.changes.items()}}
        records = {**self.node.annotations, **self.records}
        annotations = {name: text for name, text in records.items() if text is not None}
        rest = (self.node.taints, self.node.capacity) == (node.taints, node.capacity)
        rest = rest and self.node.conditions == node.conditions
        return rest and (labels, annotations) == (node.labels, node.annotations)

    def _body(self, metadata: Mapping[str, Any], exact: bool) -> dict[str, Any]:
        # The UID makes the patch fail on a Node that was recreated, which may be another machine.
        guard = {"uid": self.node.uid} | ({"resourceVersion": self.node.version} if exact else {})
        return {"metadata": guard | {part: body for part, body in metadata.items() if body}}

    def _taints(self, changes: Mapping[str, str | None]) -> list[Mapping[str, Any]]:
        kept = [taint for taint in self.node.taints if taint_key(taint) not in changes]
        return kept + [taint_json(k, value) for k, value in changes.items() if value is not None]


def _removes(changes: Mapping[OutputKey, str | None], records: Mapping[str, str | None]) -> bool:
    return None in changes.values() or HELD in records


def _is_read(label: str) -> bool:
    return label == CONFIG_LABEL or is_operators(label) or any(label in keys for keys in CLOUDS)


@dataclass(slots=True)
class _Draft:
    """A plan in the making: the changes so far, and what we will own after them."""

    changes: dict[OutputKey, str | None] = field(default_factory=dict)
    keys: dict[OutputKey, str] = field(default_factory=dict)
    makers: dict[OutputKey, str] = field(default_factory=dict)
    inherited: set[OutputKey] = field(default_factory=set)
    contested: list[Problem] = field(default_factory=list)


def plan(wanted: Desired, allow_overwrite: bool = True) -> Plan:
    node, draft = wanted.node, _Draft(contested=list(wanted.contested))
    nfd_keys = read_lists(node.annotations, NFD)
    _claim_outputs(draft, wanted, nfd_keys, allow_overwrite)
    _release_unwanted(draft, wanted, nfd_keys)
    _lift_startup_taint(draft, wanted)
    seeded, seeds = _seed(wanted)
    ownership = Ownership(
        draft.keys, draft.makers, frozenset(draft.inherited), seeded, wanted.grace_deadline
    )
    records = record_changes(node, ownership)
    others = _add_health(draft, wanted) | _gate_records(draft, wanted)
    others[REGISTERED] = registration_record(wanted, draft.keys)
    for name, text in others.items():
        if node.annotations.get(name) != text:
            records[name] = text
    if wanted.keeps_records and not (draft.changes or seeds):
        records = {}
    # A removal is the one write that a master must never make from an old view of the Node.
    removes = _removes(draft.changes, records)
    # If someone sets a seeded or topology label at this moment, we must not overwrite it.
    yields = seeds or any(
        origin_of(draft.makers.get(key, BUILT_IN)) is Origin.TOPOLOGY for key in draft.changes
    )
    exact = bool(removes or yields or nfd_keys or wanted.owned.inherited or not allow_overwrite)
    return Plan(
        node, seeds | draft.changes, records, exact, tuple(draft.contested), wanted.conditions
    )


def _claim_outputs(
    draft: _Draft, wanted: Desired, nfd_keys: Mapping[OutputKey, str], allow_overwrite: bool
) -> None:
    current = {kind: wanted.node.values(kind) for kind in Kind}
    for key, output in wanted.outputs.items():
        if key in wanted.deferred:
            continue
        kind, name = key
        has = current[kind].get(name)
        same = has is not None and _same(kind, has, output.value)
        foreign = has is not None and key not in wanted.owned.keys
        if key in nfd_keys or (foreign and not allow_overwrite):
            if not same:
                draft.contested.append(_contest(key, has, output.value, key in nfd_keys))
            continue
        draft.keys[key] = output.value if kind is Kind.TAINT else ""
        if output.maker != BUILT_IN:
            draft.makers[key] = output.maker
        if not same:
            draft.changes[key] = output.value


def _release_unwanted(draft: _Draft, wanted: Desired, nfd_keys: Mapping[OutputKey, str]) -> None:
    """Remove the owned keys that are no outputs. Deferred and inherited ones stay as recorded."""
    owned = wanted.owned
    for key, listed_value in owned.keys.items():
        if key in draft.keys or key in nfd_keys:
            continue
        kind, name = key
        is_present = name in wanted.node.values(kind)
        if key in wanted.deferred or (is_present and key in owned.inherited):
            draft.keys[key] = listed_value
            if key in owned.inherited:
                draft.inherited.add(key)
            elif key in owned.makers:
                draft.makers[key] = owned.makers[key]
        elif is_present:
            draft.changes[key] = None


def _lift_startup_taint(draft: _Draft, wanted: Desired) -> None:
    for name in wanted.node.values(Kind.TAINT):
        key = (Kind.TAINT, name)
        is_kept = key in draft.keys or key in wanted.deferred
        if name.rpartition(":")[0] == wanted.lifted_taint and not is_kept:
            draft.changes[key] = None


def _add_health(draft: _Draft, wanted: Desired) -> dict[str, str | None]:
    """Add the changes of conditions. Returns health's records."""
    if wanted.health is None:
        return {}
    conditions = condition_changes(wanted.node, wanted.conditions, wanted.deferred)
    draft.changes |= conditions.changes
    draft.contested += conditions.contested
    return {BASELINE: wanted.health.assessment.record, **conditions.records}


def _gate_records(draft: _Draft, wanted: Desired) -> dict[str, str | None]:
    annotations = wanted.node.annotations
    # An approval is spent, unless the change that would use it cannot be made yet.
    approved = read_risks(annotations, APPROVED)
    unspent = approved.intersection({*wanted.braked, *wanted.deferred})
    records = {HELD: write_risks(wanted.braked | unspent), APPROVED: write_risks(unspent)}
    # Old entries are dropped only along with some other change, since they are not worth a write.
    if draft.changes and (wanted.counted or LOST in annotations):
        lost = {k: at for k, at in read_lost(annotations).items() if at >= wanted.counted_since}
        lost |= {key: at for key, at in wanted.counted.items() if key in draft.changes}
        records[LOST] = write_lost(lost)
    if wanted.protection:
        labels = {name for kind, name in draft.keys if kind is Kind.LABEL}
        undecided = [name for _, name in wanted.deferred]
        undecided += [name for (_, name), output in wanted.outputs.items() if output.held]
        of_topology = [
            name for (_, name), maker in draft.makers.items() if origin_of(maker) is Origin.TOPOLOGY
        ]
        records |= wanted.protection.records(labels, undecided, annotations, of_topology)
    return records


def plan_conditions(node: LabelledNode, wanted: Mapping[str, Condition]) -> Plan:
    """For a node of which nothing else is known."""
    found = condition_changes(node, wanted)
    return Plan(node, found.changes, found.records, exact=True, conditions=wanted)


def record_changes(node: LabelledNode, ownership: Ownership) -> dict[str, str | None]:
    records = write_ownership(ownership)
    return {
        name: records.get(name)
        for name in _RECORDS
        if _entries(name, records.get(name)) != _entries(name, node.annotations.get(name))
    }


def _entries(name: str, text: str | None) -> object:
    # Taints are listed in the order of their rules, and a new order alone is not worth a write.
    return sorted(text.split(",")) if text and name == OURS + LISTS[Kind.TAINT] else text


def _same(kind: Kind, has: str, wants: str) -> bool:
    # The API server stores 2048Mi as 2Gi.
    return has == wants or (kind is Kind.RESOURCE and parse_quantity(has) == parse_quantity(wants))


def _contest(key: OutputKey, has: str | None, wants: str, by_nfd: bool) -> Problem:
    kind, name = key
    state = "is missing" if has is None else f"is {quoted(has)}"
    cause = (
        "NFD lists it as its own; `nodefacts preflight` shows what a takeover would change"
        if by_nfd
        else "someone else set it and restrictions.allowOverwrite is false"
    )
    return Problem(name, f"contested: the {kind.noun} {state}, not {quoted(wants)}, but {cause}")


def _seed(wanted: Desired) -> tuple[frozenset[str], dict[OutputKey, str | None]]:
    """Set the Operator's labels where absent. Take back only those that nobody has edited."""
    labels, seeded = wanted.node.labels, wanted.owned.seeded
    if wanted.operator_keys is None:
        return seeded, {}
    # When the cards leave, the Operator's labels stay for as long as any label from PCI does.
    if not wanted.operator_keys and any(map(comes_from_pci, wanted.deferred)):
        return seeded, {}
    keys = {key for key in wanted.operator_keys if (Kind.LABEL, key) not in wanted.outputs}
    for kind, key in wanted.deferred:
        if kind is Kind.LABEL and key in seeded and key in labels:
            keys.add(key)
        elif kind is Kind.LABEL and key not in labels:
            keys.discard(key)
    absent = keys.difference(labels)
    changes: dict[OutputKey, str | None] = {(Kind.LABEL, key): "true" for key in sorted(absent)}
    changes |= {(Kind.LABEL, key): None for key in seeded - keys if labels.get(key) == "true"}
    return (seeded & keys) | absent, changes
