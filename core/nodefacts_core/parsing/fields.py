"""Checks that turn parsed YAML or JSON into typed values, naming the place of a mistake."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any, TypeVar

import msgspec

from nodefacts_core.base.errors import BadInput, did_you_mean, quoted
from nodefacts_core.base.text import parse_duration
from nodefacts_core.parsing.documents import describe

T = TypeVar("T")
# The longest duration that Go can hold, about 292 years.
_MOST_SECONDS = 2**63 / 1e9


def dig(value: object, *keys: str) -> Any:
    """What is under those keys, or None if the value has another shape."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def is_wrapper(document: object, chart_keys: Collection[str]) -> bool:
    """Whether a document is a manifest or a chart's values, which only hold a configuration."""
    return isinstance(document, dict) and bool({"kind", *chart_keys} & document.keys())


def as_mapping(value: Any, where: str, keys: Collection[str] | None = None) -> dict[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise BadInput(f"{where} must be a mapping of `key: value`, not {describe(value)}")
    if keys is None:
        return value
    for key in value:
        if key not in keys:
            hint = did_you_mean(key, keys) or f"; known fields: {', '.join(keys)}"
            raise BadInput(f"{where} has the unknown field {quoted(key)}{hint}")
    return value


def as_list(value: Any, where: str) -> list[Any]:
    if value is None:
        return []
    if not isinstance(value, list):
        raise BadInput(f"{where} must be a list such as [a, b], not {describe(value)}")
    return value


def as_text(value: Any, where: str) -> str:
    if value is None:
        return ""
    if not isinstance(value, str):
        raise BadInput(f"{where} must be a single value, not {describe(value)}")
    return value


def as_texts(value: Any, where: str) -> tuple[str, ...]:
    return tuple(as_text(item, f"each entry of {where}") for item in as_list(value, where))


def as_text_map(value: Any, where: str) -> dict[str, str]:
    return {key: as_text(item, f"{where}.{key}") for key, item in as_mapping(value, where).items()}


def as_word(value: Any, where: str) -> str:
    return as_text(value, where).strip()


def as_words(value: Any, where: str) -> tuple[str, ...]:
    words = tuple(word for text in as_texts(value, where) if (word := text.strip()))
    for word in words:
        if re.search(r"[\s,;]|[^ -~]", word):
            raise BadInput(
                f"{where}: {quoted(word)} is not one plain word; write the list as [a, b]"
            )
    return words


def as_choice(value: Any, where: str, choices: Collection[str]) -> str:
    word = as_word(value, where)
    if word not in choices:
        raise BadInput(f"{where} is {quoted(word)}; use one of {', '.join(choices)}")
    return word


def as_bool(value: Any, where: str) -> bool:
    word = as_word(value, where)
    if word.lower() in ("true", "yes", "on", "y"):
        return True
    if word.lower() in ("false", "no", "off", "n"):
        return False
    raise BadInput(f"{where} is {quoted(word)}; use true or false")


def as_count(value: Any, where: str, least: int = 1) -> int:
    word = as_word(value, where)
    if not re.fullmatch(r"\+?[0-9]{1,9}(\.0+)?", word) or float(word) < least:
        raise BadInput(f"{where} is {quoted(word)}; use a whole number of at least {least}")
    return int(float(word))


def as_seconds(value: Any, where: str) -> float:
    word = as_word(value, where)
    if (seconds := parse_duration(word)) is None:
        raise BadInput(f"{where} is {quoted(word)}; use a duration with a unit, such as 60s or 1h")
    if abs(seconds) > _MOST_SECONDS:
        raise BadInput(f"{where} is {quoted(word)}; use a duration of less than 292 years")
    return seconds


def as_period(value: Any, where: str) -> float:
    seconds = as_seconds(value, where)
    if seconds <= 0:
        raise BadInput(f"{where} must be longer than 0s")
    return seconds


def as_struct(value: Any, kind: type[T], where: str) -> T:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        raise BadInput(f"{where}: {error}; correct that field") from None


def unpack_lists(documents: Iterable[Any], name: str, item_kind: str = "") -> Iterator[Any]:
    """The documents of a file, with the items of each Kubernetes list in place of the list."""
    for document in documents:
        if isinstance(document, list):
            yield from unpack_lists(document, name, item_kind)
        elif not isinstance(document, dict):
            yield document
        elif _is_list_object(document):
            items = as_list(document.get("items"), f"{name}: items")
            yield from unpack_lists(items, name, str(document.get("kind", "")).removesuffix("List"))
        else:
            yield {"kind": item_kind} | document


def _is_list_object(document: dict[str, Any]) -> bool:
    return str(document["kind"]).endswith("List") if "kind" in document else "items" in document


def as_one_or_many(value: Any, where: str) -> tuple[str, ...]:
    """Reads one value, or a list of them. Empty ones are left out."""
    listed = value if isinstance(value, list) else [value]
    return tuple(filter(None, (as_word(one, where) for one in listed)))
