"""Rules from parsed YAML or JSON: NodeFeatureRule objects, groups, and the worker's dialect."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import msgspec

from nodefacts_core.base.errors import BadInput, quoted
from nodefacts_core.parsing.fields import (
    as_list,
    as_mapping,
    as_text,
    as_text_map,
    as_texts,
    dig,
)
from nodefacts_core.rules import dialect
from nodefacts_core.rules.expressions import RuleExpression, compile_expression
from nodefacts_core.rules.model import Rule, RuleTerm

GROUP_FIELDS = ("name", "vars", "varsTemplate", "matchFeatures", "matchAny")
WORKER_FIELDS = (*GROUP_FIELDS, "labels", "labelsTemplate")
RULE_FIELDS = (*WORKER_FIELDS, "annotations", "extendedResources", "taints")


class _NoFeature(BadInput):
    """NFD's worker finds this only when it runs the rule, so it costs no other rule."""


def parse_rules(
    value: Any, where: str, owner: str, fields: Collection[str] = RULE_FIELDS
) -> tuple[Rule, ...]:
    """A rule that cannot be read becomes a rule that fails, so it costs only itself."""
    rules = []
    for name, body in _named(as_list(value, where)):
        try:
            rules.append(_rule(owner, name, body, fields, shorthand=False))
        except BadInput as error:
            rules.append(Rule(owner, name, _fingerprint(body), defect=str(error)))
    return tuple(rules)


def parse_worker_rules(value: Any, where: str, owner: str) -> tuple[Rule, ...]:
    """As in NFD's worker, operands are checked now, and one bad rule refuses the file."""
    rules = []
    for name, body in _named(as_list(value, where)):
        try:
            rule = _rule(owner, name, body, WORKER_FIELDS, shorthand=True)
        except _NoFeature as error:
            rule = Rule(owner, name, _fingerprint(body), defect=str(error))
        except BadInput as error:
            raise BadInput(f"{where}: rule {quoted(name)}: {error}") from None
        if defect := next(rule.expression_defects(), None):
            raise BadInput(f"{where}: rule {quoted(name)}: {defect}")
        rules.append(rule)
    return tuple(rules)


def parse_custom_d_rules(bodies: list[Any], owner: str) -> tuple[Rule, ...]:
    decoded = [dialect.of_custom_d(body, owner) for body in bodies]
    rules = parse_worker_rules([body for body, _ in decoded], owner, owner)
    return tuple(
        # Outcomes are remembered by fingerprint, and the warning is part of them.
        replace(rule, warning=said, fingerprint=_fingerprint([body, said])) if said else rule
        for rule, (body, said) in zip(rules, decoded, strict=True)
    )


def _named(bodies: list[Any]) -> Iterator[tuple[str, Any]]:
    # NFD lets names repeat, but what a rule made is recorded on the Node under its name.
    seen: Counter[str] = Counter()
    for body in bodies:
        name = body.get("name") if isinstance(body, dict) else None
        name = name[:100] if name and isinstance(name, str) else "unnamed"
        seen[name] += 1
        yield (name if seen[name] == 1 else f"{name}#{seen[name]}"), body


def _fingerprint(body: Any) -> bytes:
    return hashlib.sha256(msgspec.json.encode(body, order="sorted")).digest()


def _rule(owner: str, name: str, value: Any, fields: Collection[str], shorthand: bool) -> Rule:
    if dig(value, "matchOn") is not None:
        raise BadInput(f"{dialect.MATCH_ON}; {dialect.REWRITE}")
    body = as_mapping(value, "the rule", fields)
    branches = (
        as_mapping(branch, "matchAny", ["matchFeatures"]).get("matchFeatures")
        for branch in as_list(body.get("matchAny"), "matchAny")
    )
    return Rule(
        owner,
        name,
        _fingerprint(body),
        all_of=_terms(body.get("matchFeatures"), shorthand),
        any_of=tuple(_terms(branch, shorthand) for branch in branches),
        labels=as_text_map(body.get("labels"), "labels"),
        labels_template=as_text(body.get("labelsTemplate"), "labelsTemplate"),
        vars=as_text_map(body.get("vars"), "vars"),
        vars_template=as_text(body.get("varsTemplate"), "varsTemplate"),
        annotations=as_text_map(body.get("annotations"), "annotations"),
        resources=as_text_map(body.get("extendedResources"), "extendedResources"),
        taints=dict(map(_taint, as_list(body.get("taints"), "taints"))),
    )


def _taint(value: Any) -> tuple[str, str]:
    body = as_mapping(value, "a taint", ["key", "value", "effect", "timeAdded"])
    key, effect, text = (as_text(body.get(f), f"a taint's {f}") for f in ("key", "effect", "value"))
    return f"{key}:{effect}", text


def _terms(value: Any, shorthand: bool) -> tuple[RuleTerm, ...]:
    terms = []
    for item in as_list(value, "matchFeatures"):
        body = as_mapping(item, "matchFeatures", ["feature", "matchExpressions", "matchName"])
        feature = as_text(body.get("feature"), "feature")
        if not feature:
            raise _NoFeature("each entry of matchFeatures needs a `feature`, such as pci.device")
        expressions, name = body.get("matchExpressions"), body.get("matchName")
        terms.append(
            RuleTerm(
                feature,
                feature.lower(),
                None if expressions is None else _expressions(expressions, shorthand),
                None if name is None else _expression(name, "matchName", shorthand),
            )
        )
    return tuple(terms)


def _expressions(value: Any, shorthand: bool) -> dict[str, RuleExpression]:
    if shorthand and isinstance(value, list):
        pairs = (entry.partition("=") for entry in as_texts(value, "matchExpressions"))
        value = {key: operand if equals else None for key, equals, operand in pairs}
    return {
        element: _expression(body, f"matchExpressions.{element}", shorthand)
        for element, body in sorted(as_mapping(value, "matchExpressions").items())
        if not (shorthand and _always_holds(body))
    }


def _always_holds(expression: Any) -> bool:
    """NFD's worker takes an expression with no operator and no value for true."""
    return isinstance(expression, dict) and not any(expression.values())


def _expression(value: Any, where: str, shorthand: bool) -> RuleExpression:
    if shorthand and _always_holds(value):
        value = None
    if shorthand and not isinstance(value, dict):
        value = {"op": "Exists"} if value is None else {"op": "In", "value": value}
    if not isinstance(value, dict):
        raise BadInput(f"{where} must be written like {{op: In, value: [a, b]}}")
    body = as_mapping(value, where, ["op", "value", "type"])
    operands = body.get("value")
    if shorthand and isinstance(operands, str):
        operands = [operands]
    return compile_expression(
        as_text(body.get("op"), f"{where}.op"),
        as_texts(operands, f"{where}.value"),
        as_text(body.get("type"), f"{where}.type"),
    )
