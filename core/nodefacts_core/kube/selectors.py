"""Kubernetes label selectors."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nodefacts_core.base.errors import BadInput, quoted
from nodefacts_core.base.text import integer
from nodefacts_core.kube.objects import SelectorExpression
from nodefacts_core.parsing.fields import (
    as_choice,
    as_list,
    as_mapping,
    as_text_map,
    as_texts,
    as_word,
)

_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_LONGEST_SELECTOR = 4096
_REQUIREMENT = re.compile(
    r"!\s*(?P<absent>[-\w./]+)|(?P<key>[-\w./]+)"
    r"(?:\s*(?P<sign>==|=|!=)\s*(?P<value>[-\w.]*)"
    r"|\s+(?P<word>in|notin)\s*\((?P<values>[-\w., ]*)\))?"
)


def satisfies(value: str | None, operator: str, operands: Sequence[str]) -> bool:
    """Tests one expression of a label selector or a node affinity. None is a missing label."""
    match operator:
        case "In":
            return value in operands
        case "NotIn":
            return bool(operands) and value not in operands
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt" | "Lt" if len(operands) == 1:
            has, bound = integer(value or ""), integer(*operands)
            if has is None or bound is None:
                return False
            return has > bound if operator == "Gt" else has < bound
        case _:
            return False


def holds(expression: SelectorExpression, labels: Mapping[str, str]) -> bool:
    return satisfies(labels.get(expression.key), expression.operator, expression.values)


@dataclass(frozen=True, slots=True)
class Selector:
    requirements: tuple[SelectorExpression, ...]

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(holds(requirement, labels) for requirement in self.requirements)


def parse_selector(value: Any, where: str) -> Selector:
    body = as_mapping(value, where, ["matchLabels", "matchExpressions"])
    exact = as_text_map(body.get("matchLabels"), f"{where}.matchLabels")
    requirements = [SelectorExpression(key, "In", (text,)) for key, text in exact.items()]
    place = f"{where}.matchExpressions"
    for item in as_list(body.get("matchExpressions"), place):
        fields = as_mapping(item, place, ["key", "operator", "values"])
        operator = as_choice(fields.get("operator"), f"{place}.operator", _OPERATORS)
        values = as_texts(fields.get("values"), f"{place}.values")
        if bool(values) != (operator in ("In", "NotIn")):
            raise BadInput(f"{place}: In and NotIn need values, and the other operators take none")
        if not (key := as_word(fields.get("key"), place)):
            raise BadInput(f"{place}: an expression has no key; add the label's name")
        requirements.append(SelectorExpression(key, operator, values))
    return Selector(tuple(requirements))


def parse_selector_text(text: str) -> Selector:
    """Reads a selector as `kubectl -l` takes it."""
    requirements = []
    # A comma inside brackets separates values.
    for part in re.split(r",(?![^(]*\))", text[:_LONGEST_SELECTOR]) if text.strip() else ():
        if len(text) > _LONGEST_SELECTOR or not (found := _REQUIREMENT.fullmatch(part.strip())):
            raise BadInput(
                f"{quoted(part)} is not a label selector; write key=value, key!=value, "
                "key in (a,b), key or !key"
            )
        values = tuple(
            value.strip() for value in (found["value"] or found["values"] or "").split(",")
        )
        if found["absent"]:
            requirements.append(SelectorExpression(found["absent"], "DoesNotExist"))
        elif sign := found["sign"] or found["word"]:
            operator = "NotIn" if sign in ("!=", "notin") else "In"
            requirements.append(SelectorExpression(found["key"], operator, values))
        else:
            requirements.append(SelectorExpression(found["key"], "Exists"))
    return Selector(tuple(requirements))
