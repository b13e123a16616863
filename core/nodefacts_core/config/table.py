"""Reading a nested file against a table of known keys."""

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from nodefacts_core.base.errors import BadInput, nearest
from nodefacts_core.parsing.fields import as_mapping
from nodefacts_core.parsing.loose import MOST_HINTS

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class ConfigKey:
    """A key that sets one field."""

    field: str
    parse: Callable[[Any, str], Any]
    # In Go, a list's key with no value empties the list. Any other key then keeps its default.
    is_emptied_by_null: bool = False
    # For a value with keys of its own: gives it without those that the peer skips, and warnings.
    without_unknown: Callable[[Any, str], tuple[Any, list[str]]] = lambda value, _: (value, [])


@dataclass(frozen=True, slots=True)
class Ignored:
    """A key of NFD or GFD that has no effect here. Without a reason, it passes in silence."""

    reason: str = ""


Table = Mapping[str, ConfigKey | Ignored]


def setting(path: str, default: object, parse: Callable[[Any, str], T]) -> T:
    """A dataclass field that the key at a dotted path sets."""
    return cast(T, dataclasses.field(default=default, metadata={"path": path, "parse": parse}))


def keys_of(settings: type[Any]) -> dict[str, ConfigKey]:
    return {
        one.metadata["path"]: ConfigKey(one.name, one.metadata["parse"])
        for one in dataclasses.fields(settings)
    }


def read_keys(
    document: dict[str, Any], table: Table, name: str, case_sensitive: Collection[str] = ()
) -> tuple[dict[str, Any], list[str]]:
    """The fields that a file sets, and warnings.

    As in Go, the case of a key does not matter, unless it is right under a `case_sensitive` group.
    """
    spelling = {path.lower(): path for path in table}
    fields: dict[str, Any] = {}
    warnings = []
    unknown = 0
    for path, value in _leaves(document, "", spelling, name):
        known = spelling.get(path.lower(), "")
        entry, where = table.get(known), f"{name}: {path}"
        if entry is None:
            unknown += 1
            if unknown <= MOST_HINTS:
                hint = f"the nearest known key is {_nearest_key(path, table, document)}"
                warnings.append(f"{name}: unknown key {path} is ignored; {hint}")
        elif isinstance(entry, Ignored):
            if entry.reason:
                warnings.append(f"{where} is not supported and is ignored: {entry.reason}")
        elif _is_miscased(path, known, case_sensitive):
            warnings.append(f"{where} is ignored, since the case matters there; write {known}")
        elif value is not None or entry.is_emptied_by_null:
            if entry.field in fields:
                raise BadInput(f"{where} is given twice; keep one")
            value, skipped = entry.without_unknown(value, where)
            warnings += skipped
            fields[entry.field] = entry.parse(value, where)
    if unknown > MOST_HINTS:
        warnings.append(f"{name}: {unknown - MOST_HINTS:,} more unknown keys are ignored")
    return fields, warnings


def _is_miscased(path: str, known: str, case_sensitive: Collection[str]) -> bool:
    typed, proper = path.split("."), known.split(".")
    depths = (group.count(".") + 1 for group in case_sensitive if known.startswith(f"{group}."))
    return any(typed[depth] != proper[depth] for depth in depths)


def has_known_key(document: object, table: Table) -> bool:
    return any(_has_path(document, path) for path in table)


def value_at(document: object, path: str, missing: object = None) -> object:
    for word in path.lower().split("."):
        if not isinstance(document, dict):
            return missing
        children = {key.strip().lower(): value for key, value in document.items()}
        document = children.get(word, missing)
    return document


def _has_path(document: object, path: str) -> bool:
    return value_at(document, path, dataclasses.MISSING) is not dataclasses.MISSING


def _leaves(
    mapping: dict[str, Any], prefix: str, known: Mapping[str, str], name: str
) -> Iterator[tuple[str, Any]]:
    for key, value in mapping.items():
        path = prefix + key.strip()
        is_group = any(other.startswith(f"{path.lower()}.") for other in known)
        # Going into an unknown group too lets the warning name the key that was meant.
        if is_group or (path.lower() not in known and value and isinstance(value, dict)):
            yield from _leaves(as_mapping(value, f"{name}: {path}"), f"{path}.", known, name)
        else:
            yield path, value


def _nearest_key(path: str, table: Table, document: dict[str, Any]) -> str | None:
    working = [known for known, entry in table.items() if isinstance(entry, ConfigKey)]
    close = nearest(path, working, cutoff=0.85)
    # A key at the wrong depth is the usual slip of indentation.
    last = path.rpartition(".")[2].lower()
    moved = [known for known in working if known.rpartition(".")[2].lower() == last]
    # Of several, the one in a group that the file has is the likeliest.
    moved = [known for known in moved if _has_path(document, known.rpartition(".")[0])] or moved
    return nearest(path, moved, cutoff=0) or close or nearest(path, working, cutoff=0)
