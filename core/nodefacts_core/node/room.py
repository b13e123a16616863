"""Fitting our records into a Node's annotations, so that no label waits for one of them."""

from collections.abc import Mapping

from nodefacts_core.node.history import read_history, write_history
from nodefacts_core.node.ownership import (
    BASELINE,
    HEALTH_RECORD,
    HELD,
    HISTORY,
    LISTS,
    LOST,
    OURS,
    PROTECTED,
    SELECTED,
    STATE,
)
from nodefacts_core.node.registration import REGISTERED

# The API server's limit on all the names and values of one object's annotations.
MOST_ANNOTATION_BYTES = 256 * 1024
# The history leaves this much to other writers.
_SPARE_BYTES = 1024
# The records that a label can be written without, the least needed first.
_DISPENSABLE = (REGISTERED, SELECTED, PROTECTED, LOST, HEALTH_RECORD, BASELINE, HELD)
_LISTS = frozenset(OURS + name for name in LISTS.values())

Changes = dict[str, str | None]


def fitted(changes: Changes, present: Mapping[str, str]) -> Changes:
    """The history gives way first, from its oldest entry on. Then other records do not grow."""
    changes = dict(changes)
    if (shortage := _SPARE_BYTES - _room(changes, present)) <= 0:
        return changes
    if history := changes.get(HISTORY, present.get(HISTORY)):
        shorter = write_history(read_history(history), len(history.encode()) - shortage)
        changes[HISTORY] = None if shorter == "[]" else shorter
    # A key that is newly listed needs its producer in `state`, or it could be removed too soon.
    for name in (*_DISPENSABLE, STATE) if _LISTS.isdisjoint(changes) else _DISPENSABLE:
        grows = _size(name, changes.get(name)) > _size(name, present.get(name))
        if grows and _room(changes, present) < 0:
            del changes[name]
    return {name: text for name, text in changes.items() if text != present.get(name)}


def _room(changes: Changes, present: Mapping[str, str]) -> int:
    after = {**present, **changes}
    return MOST_ANNOTATION_BYTES - sum(_size(name, text) for name, text in after.items())


def _size(name: str, text: str | None) -> int:
    return 0 if text is None else len(name) + len(text.encode(errors="replace"))
