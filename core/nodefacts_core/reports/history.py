"""A Node's history, in the shape that `history` prints."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import TypedDict

from nodefacts_core.node.history import OF_HARDWARE, Entry, key_of, read_history, time_of
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.ownership import HISTORY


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


class LikeChanges(HistoryEntry):
    """The entries of several nodes that have the same cause and changes. `time` is the first's."""

    lastTime: str
    nodes: list[str]


class FleetHistory(TypedDict):
    nodes: int
    entries: list[LikeChanges]
    unchanged: list[str]


def fleet_history(
    nodes: Sequence[LabelledNode], asked: str, not_before: datetime | None
) -> FleetHistory:
    views = [history_view(node, asked, not_before) for node in nodes]
    by_time = sorted(
        ((entry, view["node"]) for view in views for entry in view["entries"]),
        key=lambda pair: pair[0]["time"],
    )
    groups: list[LikeChanges] = []
    latest: dict[str, LikeChanges] = {}
    members: dict[str, set[str]] = {}
    for entry, name in by_time:
        likeness = repr((entry["cause"], entry["by"], entry["changes"]))
        # A node that has the same change again starts a new group, so that the order shows.
        if likeness not in latest or name in members[likeness]:
            latest[likeness] = {**entry, "repeats": 0, "lastTime": "", "nodes": []}
            members[likeness] = set()
            groups.append(latest[likeness])
        group = latest[likeness]
        group["lastTime"] = entry["time"]
        group["unlisted"] = max(group["unlisted"], entry["unlisted"])
        group["nodes"].append(name)
        members[likeness].add(name)
    unchanged = [view["node"] for view in views if not view["entries"]]
    return {"nodes": len(nodes), "entries": groups, "unchanged": unchanged}


def history_view(node: LabelledNode, asked: str, not_before: datetime | None = None) -> HistoryView:
    stored = read_history(node.annotations.get(HISTORY))
    since = time_of(stored[0].time) if stored else None
    earliest = int(not_before.timestamp()) if not_before else -math.inf
    entries = [_entry(entry) for entry in stored if entry.time >= earliest]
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
        "time": time_of(entry.time),
        "cause": entry.why,
        "by": entry.producer,
        "changes": changes,
        "unlisted": entry.more,
        "repeats": entry.repeats,
    }
