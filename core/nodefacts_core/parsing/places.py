"""Every value of a file with its path, including those in YAML that the file holds as text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from nodefacts_core.base.errors import BadInput
from nodefacts_core.parsing.documents import count_values, parse_documents
from nodefacts_core.parsing.fields import unpack_lists

# In the name of a file, this comes before the path that the user has picked in it.
AT = ", at "
MAX_EMBEDDED_VALUES = 200_000
_MAX_EMBEDDINGS = 3
_MOST_NAMED = 20


@dataclass(frozen=True, slots=True)
class Place:
    path: tuple[str, ...]
    value: Any
    # The mapping or list that holds it. None for a document.
    parent: "Place | None" = None
    # For text that should have been YAML: why it is not.
    error: str = ""

    @property
    def key(self) -> str:
        return self.path[-1] if self.path else ""

    @property
    def dotted(self) -> str:
        return ".".join(self.path)

    @property
    def mapping(self) -> dict[str, Any]:
        """A value of another type counts as an empty mapping."""
        return self.value if isinstance(self.value, dict) else {}

    def ends_with(self, *keys: str) -> bool:
        return self.path[-len(keys) :] == keys


def split_name(name: str) -> tuple[str, str]:
    """The file's own name, and the picked path, if any."""
    file, _, pick = name.partition(AT)
    return file, pick


def picked(places: Sequence[Place], pick: str) -> list[Place]:
    """A whole path picks what is under it. If there is no such path, a part of one will do."""
    if not pick:
        return list(places)
    if any(place.dotted == pick for place in places):
        return [place for place in places if f"{place.dotted}.".startswith(f"{pick}.")]
    return [place for place in places if f".{pick}." in f".{place.dotted}."]


def ambiguity(file: str, what: str, rivals: Sequence[Place]) -> BadInput:
    """The error for a file with several candidates. It names the shortest path that picks one."""
    first, *others = rivals
    length = 1
    while length < len(first.path) and any(
        other.path[:length] == first.path[:length] for other in others
    ):
        length += 1
    paths = ", ".join(place.dotted for place in rivals[:_MOST_NAMED])
    return BadInput(
        f"{file} holds {len(rivals)} {what}: {paths}; "
        f"pick one, as in '{file}#{'.'.join(first.path[:length])}'"
    )


def places_in(documents: Sequence[Any], file: str, sought: re.Pattern[str]) -> list[Place]:
    """Text is parsed as YAML only if `sought` is found in it."""
    walk = _Walk(file, sought)
    objects = list(unpack_lists(documents, file))
    if len(documents) == len(objects) == 1 and not isinstance(documents[0], list):
        return list(walk.down(Place((), documents[0]), 0))
    found: list[Place] = []
    for number, document in enumerate(objects, 1):
        found += walk.down(Place((title_of(document) or str(number),), document), 0)
    return found


def title_of(document: object) -> str:
    """Gives KIND/NAME, or nothing for what is no Kubernetes object."""
    match document:
        case {"kind": str(kind), "metadata": {"name": str(name)}} if kind:
            return f"{kind}/{name}"
        case _:
            return ""


class _Walk:
    def __init__(self, file: str, sought: re.Pattern[str]) -> None:
        self._file, self._sought = file, sought
        self._room = MAX_EMBEDDED_VALUES

    def down(self, place: Place, embeddings: int) -> Iterator[Place]:
        is_text = isinstance(place.value, str)
        if is_text and embeddings < _MAX_EMBEDDINGS and self._sought.search(place.value):
            place, embeddings = self._parsed(place), embeddings + 1
        yield place
        children = place.mapping
        if isinstance(place.value, list):
            children = {str(index): item for index, item in enumerate(place.value)}
        for key, value in children.items():
            # kubectl keeps a copy of the whole object in an annotation.
            if key != "metadata":
                yield from self.down(Place((*place.path, key), value, place), embeddings)

    def _parsed(self, place: Place) -> Place:
        name = f"{self._file}{AT}{place.dotted}"
        self._room -= count_values(place.value, name, stop_after=self._room)
        if self._room < 0:
            raise BadInput(
                f"{self._file} holds more than {MAX_EMBEDDED_VALUES:,} values as text; "
                "save the configuration in a file of its own"
            )
        try:
            documents = parse_documents(place.value, name)
        except BadInput as error:
            return Place(place.path, place.value, place.parent, str(error))
        return Place(place.path, documents[0] if len(documents) == 1 else documents, place.parent)
