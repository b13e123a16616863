"""What we own on a Node, as recorded in its annotations.

The four lists have NFD's format, so either side can take over from the other. The `state`
annotation holds what a fresh master could not work out from the facts.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

import msgspec

from nodefacts_core.base.tallies import lists_by_key
from nodefacts_core.health.record import Stored
from nodefacts_core.kube.syntax import prefixed, unprefixed
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import BUILT_IN, Kind, OutputKey, Producer, read_producer

NFD = "nfd.node.kubernetes.io/"
OURS = f"nodefacts.{NFD}"
STATE = f"{OURS}state"
# The changes that the brake holds on this node, and those of them that a person has approved.
HELD = f"{OURS}held"
APPROVED = f"{OURS}approved"
# The protected labels, where they differ from the default, and those that only DaemonSets protect.
PROTECTED = f"{OURS}protected"
SELECTED = f"{OURS}selected"
# The losses that count in the brake's window, each with its time.
LOST = f"{OURS}lost"
_MOST_LOST = 100
# The most hardware that the Node has had, and the rest of what it remembers of its health.
BASELINE = f"{OURS}baseline"
HEALTH_RECORD = f"{OURS}health"
# The types of the conditions that we own.
CONDITIONS = f"{OURS}conditions"
HISTORY = f"{OURS}history"
# Marks a condition in the lists of losses. No taint of ours has a key without a namespace.
_CONDITION = "condition:"
LISTS = {
    Kind.LABEL: "feature-labels",
    Kind.ANNOTATION: "feature-annotations",
    Kind.RESOURCE: "extended-resources",
    Kind.TAINT: "taints",
}
RECORDS = (*(OURS + name for name in LISTS.values()), STATE)

# An edited `state` can hold a number that is too large for a timer.
_LATEST_DEADLINE = 2**53

_Keys = dict[Kind, list[str]]


class _State(msgspec.Struct, omit_defaults=True):
    v: int
    producers: dict[str, _Keys] = msgspec.field(name="makers", default_factory=dict)
    inherited: _Keys = {}
    seeded: list[str] = []
    grace: int | None = None


@dataclass(frozen=True, slots=True)
class Ownership:
    # Every owned key. A taint comes with its value, which NFD's format includes.
    keys: Mapping[OutputKey, str] = field(default_factory=dict)
    # The keys of the built-in sources are not listed here.
    producers: Mapping[OutputKey, Producer] = field(default_factory=dict)
    # Taken over from NFD and never yet produced by us.
    inherited: frozenset[OutputKey] = frozenset()
    # GPU Operator labels that we set once. They are not owned: an edit stands.
    seeded: frozenset[str] = frozenset()
    # When the NVML labels go, in Unix seconds, if NVML stays silent.
    grace_deadline: int | None = None

    @property
    def is_all_inherited(self) -> bool:
        """This holds from `adopt` until a master's first write."""
        return bool(self.inherited) and self.inherited == self.keys.keys()

    def producer_of(self, key: OutputKey) -> Producer:
        return self.producers.get(key, BUILT_IN)


def stored_health(annotations: Mapping[str, str]) -> Stored:
    return Stored(annotations.get(BASELINE), annotations.get(HEALTH_RECORD))


def read_lists(annotations: Mapping[str, str], prefix: str) -> dict[OutputKey, str]:
    keys: dict[OutputKey, str] = {}
    for kind, name in LISTS.items():
        for entry in filter(None, map(str.strip, annotations.get(prefix + name, "").split(","))):
            if kind is Kind.TAINT:
                head, _, effect = entry.rpartition(":")
                key, _, value = head.partition("=")
                keys[OutputKey(kind, f"{key}:{effect}")] = value
            else:
                keys[OutputKey(kind, prefixed(entry))] = ""
    return keys


def write_lists(keys: Mapping[OutputKey, str], prefix: str) -> dict[str, str]:
    """The annotations of the lists that are not empty."""
    entries: dict[Kind, list[str]] = {}
    for key, value in keys.items():
        if key.kind is Kind.TAINT:
            name, _, effect = key.name.rpartition(":")
            entry = f"{name}={value}:{effect}" if value else key.name
        else:
            entry = unprefixed(key.name)
        entries.setdefault(key.kind, []).append(entry)
    return {
        prefix + LISTS[kind]: ",".join(names if kind is Kind.TAINT else sorted(names))
        for kind, names in entries.items()
    }


def read_ownership(annotations: Mapping[str, str]) -> Ownership:
    return _ownership_in(*map(annotations.get, RECORDS))


def has_our_keys(node: LabelledNode) -> bool:
    """Says whether a master has written the Node, or `adopt` has."""
    return bool(read_ownership(node.annotations).keys)


@lru_cache(maxsize=32)
def _ownership_in(*texts: str | None) -> Ownership:
    """The result is remembered, since the nodes of one class have the same records."""
    annotations = {name: t for name, t in zip(RECORDS, texts, strict=True) if t is not None}
    keys = read_lists(annotations, OURS)
    if STATE not in annotations:
        return Ownership(keys)
    try:
        state = msgspec.json.decode(annotations[STATE], type=_State)
    except (msgspec.DecodeError, RecursionError):
        # Edited by hand. Any key may have been inherited, so none goes until it is made again.
        return Ownership(keys, inherited=frozenset(keys))
    recorded = {key: text for text, made in state.producers.items() for key in _unpacked(made)}
    return Ownership(
        keys,
        {key: read_producer(text) for key, text in recorded.items() if key in keys},
        frozenset(_unpacked(state.inherited)).intersection(keys),
        frozenset(state.seeded),
        None if state.grace is None else min(max(state.grace, 0), _LATEST_DEADLINE),
    )


def write_ownership(ownership: Ownership) -> dict[str, str]:
    annotations = write_lists(ownership.keys, OURS)
    made = lists_by_key((str(producer), key) for key, producer in ownership.producers.items())
    state = _State(
        1,
        {text: _packed(keys) for text, keys in sorted(made.items())},
        _packed(ownership.inherited),
        sorted(ownership.seeded),
        ownership.grace_deadline,
    )
    if state != _State(1):
        annotations[STATE] = msgspec.json.encode(state).decode()
    return annotations


def read_risks(annotations: Mapping[str, str], name: str) -> frozenset[OutputKey]:
    return _risks_in(annotations.get(name, ""))


@lru_cache(maxsize=16)
def _risks_in(text: str) -> frozenset[OutputKey]:
    return frozenset(map(_risk_key, filter(None, text.split(","))))


def _risk_key(name: str) -> OutputKey:
    if name.startswith(_CONDITION):
        return OutputKey(Kind.CONDITION, name.removeprefix(_CONDITION))
    # Of the others, only a taint has a colon.
    return OutputKey(Kind.TAINT if ":" in name else Kind.LABEL, name)


def _risk_name(key: OutputKey) -> str:
    return _CONDITION + key.name if key.kind is Kind.CONDITION else key.name


def read_lost(annotations: Mapping[str, str]) -> dict[OutputKey, int]:
    """When each loss was made, in the API server's Unix seconds."""
    entries = (entry.partition("=") for entry in annotations.get(LOST, "").split(",")[:_MOST_LOST])
    return {
        _risk_key(name): int(stamp)
        for name, _, stamp in entries
        if stamp.isdecimal() and len(stamp) < 13
    }


def write_lost(stamps: Mapping[OutputKey, int]) -> str | None:
    newest = sorted(stamps, key=lambda key: (-stamps[key], key))[:_MOST_LOST]
    return ",".join(f"{_risk_name(key)}={stamps[key]}" for key in newest) or None


def write_risks(keys: Iterable[OutputKey]) -> str | None:
    return ",".join(sorted(map(_risk_name, keys))) or None


def _packed(keys: Iterable[OutputKey]) -> _Keys:
    return lists_by_key((key.kind, unprefixed(key.name)) for key in sorted(keys))


def _unpacked(packed: _Keys) -> list[OutputKey]:
    return [OutputKey(kind, prefixed(name)) for kind, names in packed.items() for name in names]


def awaiting_approval(node: LabelledNode) -> frozenset[OutputKey]:
    return read_risks(node.annotations, HELD) - read_risks(node.annotations, APPROVED)
