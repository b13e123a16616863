"""Kubernetes label selectors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nodefacts_core.base.errors import BadInput
from nodefacts_core.parsing.fields import (
    as_choice,
    as_list,
    as_mapping,
    as_text_map,
    as_texts,
    as_word,
)

_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")


@dataclass(frozen=True, slots=True)
class Requirement:
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def met_by(self, labels: Mapping[str, str]) -> bool:
        if self.operator in ("In", "NotIn"):
            return (labels.get(self.key) in self.values) == (self.operator == "In")
        return (self.key in labels) == (self.operator == "Exists")


@dataclass(frozen=True, slots=True)
class Selector:
    requirements: tuple[Requirement, ...]

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.met_by(labels) for requirement in self.requirements)


def parse_selector(value: Any, where: str) -> Selector:
    body = as_mapping(value, where, ["matchLabels", "matchExpressions"])
    exact = as_text_map(body.get("matchLabels"), f"{where}.matchLabels")
    requirements = [Requirement(key, "In", (text,)) for key, text in exact.items()]
    place = f"{where}.matchExpressions"
    for item in as_list(body.get("matchExpressions"), place):
        fields = as_mapping(item, place, ["key", "operator", "values"])
        operator = as_choice(fields.get("operator"), f"{place}.operator", _OPERATORS)
        values = as_texts(fields.get("values"), f"{place}.values")
        if bool(values) != (operator in ("In", "NotIn")):
            raise BadInput(f"{place}: In and NotIn need values, and the other operators take none")
        requirements.append(Requirement(as_word(fields.get("key"), place), operator, values))
    return Selector(tuple(requirements))
