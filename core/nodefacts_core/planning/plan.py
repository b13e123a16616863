"""The difference between what a Node has and what it should have."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from nodefacts_core.base.errors import Problem, quoted
from nodefacts_core.health.label_names import HEALTH, REMEDY
from nodefacts_core.health.verdicts import Health, Status
from nodefacts_core.kube.quantities import parse_quantity
from nodefacts_core.labelers.health import verdicts_by_label
from nodefacts_core.labelers.nvidia.state import comes_from_pci
from nodefacts_core.labelers.vendors import VENDOR_PREFIXES
from nodefacts_core.node.model import Condition, LabelledNode
from nodefacts_core.node.outputs import BUILT_IN, Kind, Origin, OutputKey, Producer, label_key
from nodefacts_core.node.ownership import (
    APPROVED,
    BASELINE,
    HEALTH_RECORD,
    HELD,
    LISTS,
    NFD,
    OURS,
    RECORDS,
    Ownership,
    read_lists,
    read_risks,
    write_ownership,
    write_risks,
)
from nodefacts_core.node.registration import REGISTERED
from nodefacts_core.planning.conditions import condition_changes
from nodefacts_core.planning.desired import Desired
from nodefacts_core.planning.health_conditions import held
from nodefacts_core.planning.registered import registration_record


class DeferredBy(Enum):
    # The gate makes a loss wait.
    GATE = auto()
    # The brake holds a loss until a person approves it. The Node records that.
    BRAKE = auto()
    DAMPING = auto()
    # The API server has refused the key.
    REFUSAL = auto()


class Deferral(NamedTuple):
    """A key that stays as the Node has it, with its ownership, whatever the desired state says."""

    key: OutputKey
    by: DeferredBy
    # For people.
    why: str


class Plan(NamedTuple):
    node: LabelledNode
    # New values, with None for a key that goes.
    changes: Mapping[OutputKey, str | None] = {}
    # Changes to the annotations that hold our records.
    records: Mapping[str, str | None] = {}
    # The plan is right only if nobody has written the Node since it was read.
    needs_version_check: bool = False
    contested: tuple[Problem, ...] = ()
    # In full, the conditions that `changes` sets.
    conditions: Mapping[str, Condition] = {}
    # A file or a rule changes a label that labelers are handed, so they may then give other labels.
    steers_labelers: bool = False

    def __bool__(self) -> bool:
        return bool(self.changes or self.records)

    @property
    def removes(self) -> bool:
        return None in self.changes.values() or HELD in self.records

    def is_echo_of(self, node: LabelledNode) -> bool:
        """Whether that Node is this plan's own write, so that planning it again gives nothing."""
        if self.needs_version_check or self.steers_labelers:
            return False
        if any(key.kind is not Kind.LABEL for key in self.changes):
            return False
        before = self.node
        return (
            node.labels == {**before.labels, **{k.name: v for k, v in self.changes.items()}}
            and node.annotations == self.annotations_after()
            and node.taints == before.taints
            and node.capacity == before.capacity
            and node.conditions == before.conditions
        )

    def annotations_after(self) -> dict[str, str]:
        """The Node's annotations with the plan's records in place."""
        merged = {**self.node.annotations, **self.records}
        return {name: text for name, text in merged.items() if text is not None}


@dataclass(slots=True)
class _Claims:
    """The changes so far, and what we will own after them."""

    deferred: Collection[OutputKey]
    nfd_keys: Collection[OutputKey]
    changes: dict[OutputKey, str | None] = field(default_factory=dict)
    keys: dict[OutputKey, str] = field(default_factory=dict)
    producers: dict[OutputKey, Producer] = field(default_factory=dict)
    inherited: set[OutputKey] = field(default_factory=set)
    contested: list[Problem] = field(default_factory=list)


def plan(desired: Desired, deferrals: Collection[Deferral] = ()) -> Plan:
    node, deferred = desired.node, {one.key for one in deferrals}
    # A controller acts on the remedy, so that must not come before the Node says `degraded`.
    if label_key(HEALTH) in deferred and node.labels.get(HEALTH) != Status.DEGRADED:
        deferred.add(label_key(REMEDY))
    claims = _Claims(deferred, read_lists(node.annotations, NFD))
    _claim_outputs(claims, desired)
    _release_unwanted(claims, desired)
    _lift_startup_taint(claims, desired)
    seeded, seeds = _seed(desired, deferred)
    stand_ins = _held_conditions(desired, deferrals)
    wanted = {**desired.conditions, **stand_ins}
    kept = deferred.difference(OutputKey(Kind.CONDITION, name) for name in stand_ins)
    conditions = condition_changes(node, wanted, kept)
    changes = seeds | claims.changes | conditions.changes | _held_health(desired, deferrals)

    ownership = Ownership(
        claims.keys, claims.producers, frozenset(claims.inherited), seeded, desired.grace_deadline
    )
    others = {
        **conditions.records,
        **_brake_records(desired, deferrals),
        **_protection_records(claims, desired),
        REGISTERED: registration_record(desired, claims.keys, deferred),
    }
    records = record_changes(node, ownership)
    records |= {name: text for name, text in others.items() if node.annotations.get(name) != text}
    records |= health_records(node, desired.health)
    # While another writer fights over our records, they are written only along with a change.
    if not changes and any(key.name.startswith(OURS) for key in deferred):
        records = {}

    changed = {key: claims.producers[key] for key in changes.keys() & claims.producers.keys()}
    result = Plan(
        node,
        changes,
        records,
        contested=(*claims.contested, *conditions.contested),
        conditions=wanted,
        steers_labelers=any(key.name.startswith(VENDOR_PREFIXES) for key in changed),
    )
    # If someone sets a seeded or topology label at this moment, we must not overwrite it.
    may_race = seeds or any(one.origin is Origin.TOPOLOGY for one in changed.values())
    is_takeover = claims.nfd_keys or desired.owned.inherited
    must_not_overwrite = not desired.inputs.policy.config.allow_overwrite
    # A removal is the one write that a master must never make from an old view of the Node.
    if result.removes or may_race or is_takeover or must_not_overwrite:
        return result._replace(needs_version_check=True)
    return result


def health_records(node: LabelledNode, health: Health) -> dict[str, str | None]:
    wanted = {BASELINE: health.stored.baseline, HEALTH_RECORD: health.stored.health}
    return {name: text for name, text in wanted.items() if node.annotations.get(name) != text}


def _held_health(desired: Desired, deferrals: Collection[Deferral]) -> dict[OutputKey, str | None]:
    """While an expectation's `degraded` is kept back, the label says what it would without that."""
    if not deferrals:
        return {}
    changes: dict[OutputKey, str | None] = {}
    for name, verdict in verdicts_by_label(desired.health).items():
        key, status = label_key(name), verdict.but_for_faults
        reasons = {one.by for one in deferrals if one.key == key}
        is_kept_back = bool(reasons) and reasons <= {DeferredBy.GATE, DeferredBy.BRAKE}
        if not (is_kept_back and verdict.rests_on_expectations):
            continue
        # It only ever goes between these two, so it cannot end a `degraded` that has passed.
        if status and {status, desired.node.value(key)} == {Status.OK, Status.UNKNOWN}:
            changes[key] = status.value
    return changes


def _held_conditions(desired: Desired, deferrals: Collection[Deferral]) -> dict[str, Condition]:
    """A condition that the brake holds must not go on saying that no check fails."""
    has, now = desired.node.conditions, desired.inputs.cluster_time
    by_brake = {one.key for one in deferrals if one.by is DeferredBy.BRAKE}
    by_others = {one.key for one in deferrals if one.by is not DeferredBy.BRAKE}
    return {
        name: held(condition, has.get(name), now)
        for name, condition in desired.conditions.items()
        if OutputKey(Kind.CONDITION, name) in by_brake - by_others
    }


def _claim_outputs(claims: _Claims, desired: Desired) -> None:
    allow_overwrite = desired.inputs.policy.config.allow_overwrite
    current = {kind: desired.node.values(kind) for kind in Kind}
    for key, output in desired.outputs.items():
        if key in claims.deferred:
            continue
        has = current[key.kind].get(key.name)
        same = has is not None and _same(key.kind, has, output.value)
        foreign = has is not None and key not in desired.owned.keys
        if key in claims.nfd_keys or (foreign and not allow_overwrite):
            if not same:
                claims.contested.append(_contest(key, has, output.value, key in claims.nfd_keys))
            continue
        claims.keys[key] = output.value if key.kind is Kind.TAINT else ""
        if output.producer != BUILT_IN:
            claims.producers[key] = output.producer
        if not same:
            claims.changes[key] = output.value


def _release_unwanted(claims: _Claims, desired: Desired) -> None:
    """Remove the owned keys that are no outputs. Deferred and inherited ones stay as recorded."""
    owned = desired.owned
    for key, listed_value in owned.keys.items():
        if key in claims.keys or key in claims.nfd_keys:
            continue
        is_present = desired.node.value(key) is not None
        if key in claims.deferred or (is_present and key in owned.inherited):
            claims.keys[key] = listed_value
            if key in owned.inherited:
                claims.inherited.add(key)
            elif key in owned.producers:
                claims.producers[key] = owned.producers[key]
        elif is_present:
            claims.changes[key] = None


def _lift_startup_taint(claims: _Claims, desired: Desired) -> None:
    for name in desired.node.values(Kind.TAINT):
        key = OutputKey(Kind.TAINT, name)
        is_kept = key in claims.keys or key in claims.deferred
        if name.rpartition(":")[0] == desired.lifted_taint and not is_kept:
            claims.changes[key] = None


def held_keys(desired: Desired, deferrals: Iterable[Deferral]) -> frozenset[OutputKey]:
    """The changes that the brake holds on the node."""
    return desired.undecided_holds.union(one.key for one in deferrals if one.by is DeferredBy.BRAKE)


def _brake_records(desired: Desired, deferrals: Collection[Deferral]) -> dict[str, str | None]:
    holds, approved = held_keys(desired, deferrals), read_risks(desired.node.annotations, APPROVED)
    # An approval is spent, unless the change that would use it cannot be made yet.
    unspent = approved & holds.union(one.key for one in deferrals)
    return {HELD: write_risks(holds | unspent), APPROVED: write_risks(unspent)}


def _protection_records(claims: _Claims, desired: Desired) -> dict[str, str | None]:
    labels = {key.name for key in claims.keys if key.kind is Kind.LABEL}
    undecided = [key.name for key in claims.deferred]
    undecided += [key.name for key, output in desired.outputs.items() if output.is_kept]
    of_topology = [k.name for k, one in claims.producers.items() if one.origin is Origin.TOPOLOGY]
    return desired.inputs.protection.records(
        labels, undecided, desired.node.annotations, of_topology
    )


def record_changes(node: LabelledNode, ownership: Ownership) -> dict[str, str | None]:
    records = write_ownership(ownership)
    return {
        name: records.get(name)
        for name in RECORDS
        if _entries(name, records.get(name)) != _entries(name, node.annotations.get(name))
    }


def _entries(name: str, text: str | None) -> object:
    # Taints are listed in the order of their rules, and a new order alone is not worth a write.
    return sorted(text.split(",")) if text and name == OURS + LISTS[Kind.TAINT] else text


def _same(kind: Kind, has: str, wants: str) -> bool:
    # The API server stores 2048Mi as 2Gi.
    return has == wants or (kind is Kind.RESOURCE and parse_quantity(has) == parse_quantity(wants))


def _contest(key: OutputKey, has: str | None, wants: str, by_nfd: bool) -> Problem:
    state = "is missing" if has is None else f"is {quoted(has)}"
    cause = (
        "NFD lists it as its own; `nodefacts preflight` shows what a takeover would change"
        if by_nfd
        else "someone else set it and restrictions.allowOverwrite is false"
    )
    message = f"contested: the {key.kind.noun} {state}, not {quoted(wants)}, but {cause}"
    return Problem(key.name, message)


def _seed(
    desired: Desired, deferred: Collection[OutputKey]
) -> tuple[frozenset[str], dict[OutputKey, str | None]]:
    """Set the Operator's labels where absent. Take back only those that nobody has edited."""
    labels, seeded = desired.node.labels, desired.owned.seeded
    if desired.operator_keys is None:
        return seeded, {}
    # When the cards leave, the Operator's labels stay for as long as any label from PCI does.
    if not desired.operator_keys and any(map(comes_from_pci, deferred)):
        return seeded, {}
    names = {name for name in desired.operator_keys if label_key(name) not in desired.outputs}
    for name in (key.name for key in deferred if key.kind is Kind.LABEL):
        if name not in labels:
            names.discard(name)
        elif name in seeded:
            names.add(name)
    absent = names.difference(labels)
    changes: dict[OutputKey, str | None] = {label_key(name): "true" for name in sorted(absent)}
    changes |= {label_key(name): None for name in seeded - names if labels.get(name) == "true"}
    return (seeded & names) | absent, changes
