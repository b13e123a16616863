"""Reading a nested file against a table of known keys."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from nodefacts_core.base.errors import BadInput, nearest
from nodefacts_core.parsing.fields import as_mapping

T = TypeVar("T")
# Finding the nearest known key is slow, and a file of some other kind has thousands of keys.
_MOST_HINTS = 100


@dataclass(frozen=True, slots=True)
class ConfigKey:
    """A key that sets one field."""

    field: str
    parse: Callable[[Any, str], Any]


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
    document: dict[str, Any], table: Table, name: str
) -> tuple[dict[str, Any], list[str]]:
    """The fields that a file sets, and warnings. As in NFD, the case of a key does not matter."""
    spelling = {path.lower(): path for path in table}
    fields: dict[str, Any] = {}
    warnings = []
    unknown = 0
    for path, value in _leaves(document, "", spelling, name):
        entry = table.get(spelling.get(path.lower(), ""))
        if entry is None:
            unknown += 1
            if unknown <= _MOST_HINTS:
                hint = f"the nearest known key is {_nearest_key(path, table, document)}"
                warnings.append(f"{name}: unknown key {path} is ignored; {hint}")
        elif isinstance(entry, Ignored):
            if entry.reason:
                warnings.append(f"{name}: {path} is not supported and is ignored: {entry.reason}")
        elif value is not None:
            if entry.field in fields:
                raise BadInput(f"{name}: {path} is given twice; keep one")
            fields[entry.field] = entry.parse(value, f"{name}: {path}")
    if unknown > _MOST_HINTS:
        warnings.append(f"{name}: {unknown - _MOST_HINTS:,} more unknown keys are ignored")
    return fields, warnings


def has_known_key(document: dict[str, Any], table: Table) -> bool:
    return any(_has_path(document, path) for path in table)


def _has_path(document: object, path: str) -> bool:
    for word in path.lower().split("."):
        if not isinstance(document, dict):
            return False
        children = {key.strip().lower(): value for key, value in document.items()}
        if word not in children:
            return False
        document = children[word]
    return True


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
