"""A Node's history, in the shape that `history` prints."""

from typing import TypedDict

from nodefacts_core.base.text import timestamp
from nodefacts_core.node.history import OF_HARDWARE, Entry, key_of, read_history
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.ownership import HISTORY

# The last second of the year 9999.
_LATEST = 253402300799


class ChangedKey(TypedDict):
    kind: str
    key: str
    before: str | None
    after: str | None


class HistoryEntry(TypedDict):
    time: str
    cause: str
    by: str
    changes: list[ChangedKey]
    # Changes of this entry for which the record had no room.
    unlisted: int
    # Earlier changes like this one, which are only counted.
    repeats: int


class HistoryView(TypedDict):
    node: str
    # The time of the oldest entry that is left.
    since: str | None
    entries: list[HistoryEntry]


def history_view(node: LabelledNode, asked: str) -> HistoryView:
    entries = [_entry(entry) for entry in read_history(node.annotations.get(HISTORY))]
    since = entries[0]["time"] if entries else None
    if asked:
        keys = {one["key"] for entry in entries for one in entry["changes"]}
        # Only a word that is no key's whole name is taken for a part of one.
        is_key = any(_is_named(key, asked) for key in (*keys, *node.labels))
        chosen = {key for key in keys if (_is_named(key, asked) if is_key else asked in key)}
        for entry in entries:
            entry["changes"] = [one for one in entry["changes"] if one["key"] in chosen]
        entries = [entry for entry in entries if entry["changes"]]
    return {"node": node.name, "since": since, "entries": entries}


def _is_named(key: str, asked: str) -> bool:
    """A person may leave out a key's namespace, and a taint's effect."""
    without_effect, _, _ = key.partition(":")
    return any(asked in (name, name.rpartition("/")[2]) for name in (key, without_effect))


def _entry(entry: Entry) -> HistoryEntry:
    changes: list[ChangedKey] = []
    for stored, change in entry.changes.items():
        kind, name = ("hardware", stored) if entry.why in OF_HARDWARE else key_of(stored)
        changes.append(ChangedKey(kind=kind, key=name, before=change.before, after=change.after))
    return {
        "time": timestamp(min(max(entry.time, 0), _LATEST)),
        "cause": entry.why,
        "by": entry.producer,
        "changes": changes,
        "unlisted": entry.more,
        "repeats": entry.repeats,
    }
