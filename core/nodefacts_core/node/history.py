"""A Node's last changes, as its annotation records them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import StrEnum

import msgspec

from nodefacts_core.base.text import timestamp
from nodefacts_core.kube.syntax import prefixed, unprefixed
from nodefacts_core.node.outputs import Kind, OutputKey

MOST_BYTES = 2048
# The last second of the year 9999.
_LATEST = 253402300799
# One large change must not push out all that came before it.
_MOST_ENTRY_BYTES = 900
_LONGEST_VALUE = 63
_LONGEST_NAME = 120
# So many changes of one key are listed. Earlier ones are only counted.
_LISTED_REPEATS = 5
_MARKS = {
    Kind.ANNOTATION: "annotation ",
    Kind.RESOURCE: "resource ",
    Kind.TAINT: "taint ",
    Kind.CONDITION: "condition ",
}


class Why(StrEnum):
    FIRST = "first report"
    FACTS = "facts"
    RULE = "rule edit"
    CONFIGURATION = "configuration"
    HAND_EDIT = "hand edit"
    APPROVAL = "approval"
    ACCEPT = "accept"
    SILENCE = "silence"
    # The changes of these three are of the machine, and not of keys.
    REBOOT = "reboot"
    SWAP = "swap"
    FIRMWARE = "firmware"
    QUARANTINE = "quarantine"
    RELEASE = "release"


_WORDS: dict[str, str] = {
    Why.FIRST: "the node's first report",
    Why.FACTS: "the node's facts changed",
    Why.RULE: "a rule was edited",
    Why.CONFIGURATION: "the configuration changed",
    Why.HAND_EDIT: "a hand edit was put back",
    Why.APPROVAL: "a held change was approved",
    Why.ACCEPT: "its hardware or a fault was accepted",
    Why.SILENCE: "the node's agent had stopped reporting",
    Why.REBOOT: "the machine had booted again",
    Why.SWAP: "a card was swapped, added or taken out",
    Why.FIRMWARE: "firmware was updated",
    Why.QUARANTINE: "the node was quarantined",
    Why.RELEASE: "the node was released from quarantine",
}
OF_HARDWARE = (Why.REBOOT, Why.SWAP, Why.FIRMWARE)
# These are rare, and nothing else tells of them, so other entries make room first.
_LASTING = (Why.SWAP, Why.FIRMWARE, Why.QUARANTINE, Why.RELEASE)


class ValueChange(msgspec.Struct, array_like=True, frozen=True):
    """None stands for a key that is not there."""

    before: str | None
    after: str | None


class Entry(msgspec.Struct, omit_defaults=True, frozen=True):
    """The changes of one patch that have one cause. The stored names are short, to hold more."""

    # In the API server's Unix seconds.
    time: int = msgspec.field(name="t")
    # A `Why`, or a later release's word.
    why: str = msgspec.field(name="c")
    # The rule, file or object that gave the keys, unless they are built in. For a quarantine it is
    # the person and their reason.
    producer: str = msgspec.field(name="by", default="")
    changes: dict[str, ValueChange] = msgspec.field(name="k", default_factory=dict)
    # How many more there were, for which there is no room.
    more: int = msgspec.field(name="n", default=0)
    # How many earlier entries, with the same keys and cause, have been folded into this one.
    repeats: int = msgspec.field(name="r", default=0)


def cause_in_words(why: str, producer: str) -> str:
    words = _WORDS.get(why, why)
    return f"{words} ({producer})" if producer else words


def time_of(seconds: int) -> str:
    """An edited record can hold a time that no calendar has."""
    return timestamp(min(max(seconds, 0), _LATEST))


def new_entry(
    time: int, why: Why, producer: str, changes: Mapping[OutputKey, ValueChange]
) -> Entry:
    stored = {_stored_name(key): change for key, change in changes.items()}
    return entry_of(time, why, producer, stored)


def entry_of(time: int, why: Why, producer: str, changes: Mapping[str, ValueChange]) -> Entry:
    """Holds as many of the changes as fit, in their order."""
    kept: dict[str, ValueChange] = {}
    producer = producer[:_LONGEST_NAME]
    room = _MOST_ENTRY_BYTES - len(
        msgspec.json.encode(Entry(time, why, producer, more=len(changes)))
    )
    for stored, change in () if why is Why.FIRST else changes.items():
        short = ValueChange(_shortened(change.before), _shortened(change.after))
        room -= len(msgspec.json.encode({stored: short}))
        if room < 0:
            break
        kept[stored] = short
    return Entry(time, why, producer, kept, len(changes) - len(kept))


def _stored_name(key: OutputKey) -> str:
    return _MARKS.get(key.kind, "") + unprefixed(key.name)


def key_of(stored: str) -> OutputKey:
    for kind, mark in _MARKS.items():
        if stored.startswith(mark):
            name = stored.removeprefix(mark)
            return OutputKey(kind, name if kind is Kind.CONDITION else prefixed(name))
    return OutputKey(Kind.LABEL, prefixed(stored))


def read_history(text: str | None) -> list[Entry]:
    """The oldest entry comes first. A record that was edited into nonsense is empty."""
    try:
        return msgspec.json.decode(text or "[]", type=list[Entry])
    except (msgspec.DecodeError, RecursionError):
        return []


def write_history(entries: Iterable[Entry], room: int = MOST_BYTES) -> str:
    """The newest entries that fit. Repeats go first, so that one restless key costs no other."""
    kept = _folded(list(entries), lambda _: _LISTED_REPEATS)
    # A key's last two changes stay, such as a fault and its repair, unless it keeps changing or
    # the changes are large.
    for listed in (lambda _: 2, lambda entry: 1 if entry.repeats or entry.more else 2):
        if len(msgspec.json.encode(kept)) > room:
            kept = _folded(kept, listed)
    while kept and len(msgspec.json.encode(kept)) > room:
        kept.remove(_first_to_go(kept, room))
    return msgspec.json.encode(kept).decode()


def _first_to_go(entries: Sequence[Entry], room: int) -> Entry:
    """It is the oldest. But swaps and the like are spared while they take up to half the room."""
    lasting = [one for one in entries if one.why in _LASTING]
    is_spared = len(msgspec.json.encode(lasting)) <= room // 2
    return next((one for one in entries if not (is_spared and one in lasting)), entries[0])


def _folded(entries: list[Entry], listed: Callable[[Entry], int]) -> list[Entry]:
    """Drop each entry whose keys are all in so many later entries of the same cause."""
    newest_first: list[Entry] = []
    # For each cause and key, the places in that list of the entries that have it.
    places: defaultdict[tuple[object, ...], list[int]] = defaultdict(list)
    for entry in reversed(entries):
        cause = (entry.why, entry.producer, bool(entry.more))
        # How many keys of a large change are listed varies, so the first stands for all.
        keys = list(entry.changes)[:1] if entry.more else entry.changes
        later = [places[*cause, key] for key in keys]
        if later and all(len(found) >= listed(entry) for found in later):
            nearest = max(found[-1] for found in later)
            repeats = newest_first[nearest].repeats + entry.repeats + 1
            newest_first[nearest] = msgspec.structs.replace(newest_first[nearest], repeats=repeats)
            continue
        for found in later:
            found.append(len(newest_first))
        newest_first.append(entry)
    return newest_first[::-1]


def was_edited(entries: Sequence[Entry], key: OutputKey, present: str) -> bool:
    """Whether a key's value is not the one that it was last recorded to get."""
    stored = _stored_name(key)
    for entry in reversed(entries):
        if stored in entry.changes:
            return entry.changes[stored].after != _shortened(present)
        if entry.more and entry.why not in OF_HARDWARE:
            break
    return False


def _shortened(value: str | None) -> str | None:
    if value is None or len(value) <= _LONGEST_VALUE:
        return value
    return f"{value[: _LONGEST_VALUE - 3]}..."
