"""The NodeFeatureRule and NodeFeatureGroup objects of users' files."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nodefacts_core.base.errors import BadInput, nearest, quoted
from nodefacts_core.base.text import some
from nodefacts_core.parsing.documents import parse_documents
from nodefacts_core.parsing.fields import as_mapping, as_text, dig, unpack_lists
from nodefacts_core.rules.model import Rule
from nodefacts_core.rules.parse import GROUP_FIELDS, RULE_FIELDS, parse_rules


class ObjectShape(NamedTuple):
    # Where in the spec the rules are, and the fields that each may have.
    key: str
    fields: Collection[str]


_RULE, _GROUP = "NodeFeatureRule", "NodeFeatureGroup"
SHAPES = {
    _RULE: ObjectShape("rules", RULE_FIELDS),
    _GROUP: ObjectShape("featureGroupRules", GROUP_FIELDS),
}


@dataclass(frozen=True, slots=True)
class RuleFiles:
    # The rules of each NodeFeatureRule and of each NodeFeatureGroup, by the object's name.
    objects: dict[str, tuple[Rule, ...]] = field(default_factory=dict)
    groups: dict[str, tuple[Rule, ...]] = field(default_factory=dict)

    @property
    def all_rules(self) -> list[Rule]:
        return [rule for rules in (*self.objects.values(), *self.groups.values()) for rule in rules]


def parse_rule_files(files: Iterable[tuple[str, bytes]]) -> RuleFiles:
    """Objects of other kinds are passed over."""
    found = RuleFiles()
    for path, data in files:
        for document in _manifests(data, path):
            kind = document["kind"]
            by_name = found.objects if kind == _RULE else found.groups
            name, rules = _parse_object(document, path)
            if name in by_name:
                raise BadInput(f"{path}: a second {kind} is named {name}; rename one")
            by_name[name] = rules
    return found


def _manifests(data: bytes, path: str) -> Iterator[dict[str, Any]]:
    if not (documents := parse_documents(data, path)):
        raise BadInput(f"{path} is empty, or has only comments; give a file with a {_RULE}")
    kinds = set()
    for document in unpack_lists(documents, path):
        if isinstance(document, dict):
            kinds.add(kind := str(document.get("kind") or ""))
            if kind in SHAPES:
                yield document
            else:
                _check_other_kind(document, kind, path)
    if kinds.isdisjoint(SHAPES):
        hint = "rules in the worker's style go under sources.custom in --config"
        if others := [quoted(kind) for kind in sorted(kinds) if kind]:
            hint = f"it has only {some(others)}, so give another file"
        raise BadInput(f"{path} holds no object of kind {_RULE}; {hint}")


def _parse_object(document: dict[str, Any], path: str) -> tuple[str, tuple[Rule, ...]]:
    kind, shape = document["kind"], SHAPES[document["kind"]]
    metadata = as_mapping(document.get("metadata"), f"{path}: metadata")
    if not (name := as_text(metadata.get("name"), f"{path}: metadata.name")):
        raise BadInput(f"{path}: a {kind} has no metadata.name; add one")
    spec = as_mapping(document.get("spec"), f"{path}: spec of {name}", [shape.key])
    if spec.get(shape.key) is None:
        raise BadInput(f"{path}: {name} has no spec.{shape.key}; check its indentation")
    return name, parse_rules(spec[shape.key], f"{path}: spec.{shape.key}", name, shape.fields)


def _check_other_kind(document: dict[str, Any], kind: str, path: str) -> None:
    """Refuse what was meant to be one of ours."""
    if meant := nearest(kind, SHAPES, cutoff=0.9):
        raise BadInput(f"{path}: there is no kind {quoted(kind)}; write {meant}")
    if kind:
        return
    for meant, shape in SHAPES.items():
        if dig(document, "spec", shape.key) is not None:
            raise BadInput(
                f"{path}: an object with spec.{shape.key} has no `kind`; add kind: {meant}"
            )
    if "rules" in document:
        raise BadInput(
            f"{path}: `rules` has no object around it; put it under `spec`, beside "
            f"kind: {_RULE} and metadata.name"
        )
