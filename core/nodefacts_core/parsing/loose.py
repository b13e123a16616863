"""Reading keys as Go's decoders do: in any case, and passing over those that they do not know."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from nodefacts_core.base.errors import BadInput, did_you_mean, quoted

# Finding the nearest known key is slow, and a file of some other kind has thousands of keys.
MOST_HINTS = 100


@dataclass(frozen=True, slots=True)
class Struct:
    """A mapping with fixed keys, or a list of such mappings."""

    # The shape of each key's value. None takes the value as it is.
    fields: Mapping[str, "Shape | None"]
    # Set where the peer looks its keys up by hand, so that a key in another case is unknown.
    is_case_sensitive: bool = False


@dataclass(frozen=True, slots=True)
class MapOf:
    """A mapping whose keys are the user's own."""

    values: "Shape"


Shape = Struct | MapOf


@dataclass(frozen=True, slots=True)
class UnknownKey:
    # The keys above it, from the outermost.
    above: tuple[str, ...]
    key: str
    struct: Struct

    def __str__(self) -> str:
        known = self.struct.fields
        hint = did_you_mean(self.key, known) or f"; the known keys are {', '.join(known)}"
        place = f" under {quoted('.'.join(self.above))}" if self.above else ""
        return f"the unknown key {quoted(self.key)}{place} has no effect{hint}"


def known_part(value: Any, shape: Shape, where: str) -> tuple[Any, list[UnknownKey]]:
    """The value with each key in its proper spelling, and the keys that were left out of it."""
    skipped: list[UnknownKey] = []

    def walk(value: Any, shape: Shape | None, above: tuple[str, ...]) -> Any:
        if isinstance(value, list) and isinstance(shape, Struct):
            return [walk(item, shape, above) for item in value]
        if shape is None or not isinstance(value, dict):
            return value
        if isinstance(shape, MapOf):
            return {key: walk(item, shape.values, (*above, key)) for key, item in value.items()}
        kept = {}
        for key, item in value.items():
            if (name := _field_named(key, shape)) is None:
                skipped.append(UnknownKey(above, key, shape))
            elif name in kept:
                raise BadInput(f"{where}: {name} is given twice; keep one")
            else:
                kept[name] = walk(item, shape.fields[name], (*above, name))
        return kept

    return walk(value, shape, ()), skipped[:MOST_HINTS]


def skipping(shape: Shape) -> Callable[[Any, str], tuple[Any, list[str]]]:
    """A function that gives the known part of a value, and a warning for each other key."""

    def without_unknown(value: Any, where: str) -> tuple[Any, list[str]]:
        known, skipped = known_part(value, shape, where)
        return known, [f"{where}: {one}" for one in skipped]

    return without_unknown


def _field_named(key: str, struct: Struct) -> str | None:
    if struct.is_case_sensitive:
        return key if key in struct.fields else None
    return next((name for name in struct.fields if name.lower() == key.lower()), None)
