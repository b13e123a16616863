"""One term against one feature: true, false, or not known."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from nodefacts_core.base.errors import quoted
from nodefacts_core.facts.model import MORE, Feature, Instance, Section
from nodefacts_core.rules.expressions import RuleError, RuleExpression
from nodefacts_core.rules.model import RuleTerm


class Truth(Enum):
    TRUE = auto()
    FALSE = auto()
    # The answer hangs on something that could not be read.
    UNKNOWN = auto()


@dataclass(frozen=True, slots=True)
class Judgement:
    truth: Truth
    elements: Sequence[Instance] = ()
    why: str = ""


def _true(elements: Sequence[Instance]) -> Judgement:
    return Judgement(Truth.TRUE, elements)


def _false(why: str) -> Judgement:
    return Judgement(Truth.FALSE, why=why)


def _unknown(why: str) -> Judgement:
    return Judgement(Truth.UNKNOWN, why=why)


def _first(truth: Truth, parts: Sequence[Judgement]) -> Judgement | None:
    return next((part for part in parts if part.truth is truth), None)


def _joined(parts: Sequence[Judgement]) -> Judgement:
    return _true([element for part in parts for element in part.elements])


def judge(term: RuleTerm, section: Section, listing: bool) -> Judgement:
    """With `listing`, a template will see the matched elements, so all must be known."""
    feature = section.feature
    if section.blind:
        return _unknown(f"{term.feature} is unknown: {section.reason}")
    if feature is None:
        return _false(f"{term.feature}: this node has no such feature")
    parts = []
    if term.expressions is not None:
        parts.append(_by_expressions(term.feature, term.expressions, feature, listing))
    if term.name is not None and not _first(Truth.FALSE, parts):
        parts.append(_by_name(term.feature, term.name, feature, listing))
    return _first(Truth.FALSE, parts) or _first(Truth.UNKNOWN, parts) or _joined(parts)


def _by_expressions(
    name: str, expressions: Mapping[str, RuleExpression], feature: Feature, listing: bool
) -> Judgement:
    """The expressions must hold for the flags and attributes, or else for some instance."""
    sides = []
    if feature.flags is not None or feature.attributes is not None:
        sides.append(_on_elements(name, expressions, feature))
    if feature.instances is not None:
        sides.append(_on_instances(name, expressions, feature, listing))
    if _first(Truth.TRUE, sides):
        return _joined(sides)
    decisive = _first(Truth.UNKNOWN, sides) or _first(Truth.FALSE, sides)
    return decisive or _false(f"{name} has no elements")


def _on_elements(
    name: str, expressions: Mapping[str, RuleExpression], feature: Feature
) -> Judgement:
    parts, error = [], None
    for key, expression in expressions.items():
        try:
            part = _on_element(name, key, expression, feature)
        except RuleError as cause:
            # A false expression beats an error, wherever it stands. NFD's order is random.
            error = RuleError(f"{name}: {key} {expression}: {cause}")
            continue
        if part.truth is Truth.FALSE:
            return part
        parts.append(part)
    if error:
        raise error
    return _first(Truth.UNKNOWN, parts[::-1]) or _joined(parts)


def _on_element(name: str, key: str, expression: RuleExpression, feature: Feature) -> Judgement:
    is_flag, value = key in (feature.flags or ()), (feature.attributes or {}).get(key)
    is_missing = not is_flag and value is None
    if key in feature.unread or (is_missing and MORE in feature.unread):
        return _unknown(f"{name}: {key} is unknown")
    matched: list[Instance] = []
    if feature.flags is not None and expression.holds(is_flag, None):
        matched.append({"Name": key})
    if feature.attributes is not None and expression.holds(value is not None, value):
        matched.append({"Name": key, "Value": value or ""})
    # DoesNotExist must hold for the flags and the attributes both. Any other needs only one.
    holds = is_missing if expression.op == "DoesNotExist" else bool(matched)
    if holds:
        return _true(matched)
    if is_missing:
        saw = "no such element"
    elif value is None:
        saw = "a flag"
    else:
        saw = quoted(value)
    return _false(f"{name}: {key} {expression}: saw {saw}")


def _on_instances(
    name: str, expressions: Mapping[str, RuleExpression], feature: Feature, listing: bool
) -> Judgement:
    matched: list[Instance] = []
    # For the explanation: the instances that got furthest, and the expression that stopped them.
    stopped: dict[str, list[str | None]] = {}
    unsure = MORE in feature.unread
    for instance in feature.instances or ():
        gaps = feature.unread.difference(instance)
        failed = _first_false(name, expressions, instance, gaps)
        if failed is not None:
            stopped.setdefault(failed, []).append(instance.get(failed))
        elif gaps and (listing or not gaps.isdisjoint(expressions)):
            unsure = True
        else:
            matched.append(instance)
    if unsure and (listing or not matched):
        return _unknown(f"{name} could be read only in part")
    if matched:
        return _true(matched)
    if not stopped:
        return _false(f"{name} has no instances")
    key = max(stopped)
    seen = ["no such attribute" if v is None else quoted(v) for v in dict.fromkeys(stopped[key])]
    saw = ", ".join(seen[:6]) + (", ..." if len(seen) > 6 else "")
    among = " where the earlier expressions hold" if key != min(expressions) else ""
    return _false(f"{name}: {key} {expressions[key]}: saw {saw}{among}")


def _first_false(
    name: str, expressions: Mapping[str, RuleExpression], instance: Instance, gaps: Collection[str]
) -> str | None:
    error = None
    for key, expression in expressions.items():
        try:
            if key not in gaps and not expression.holds(key in instance, instance.get(key)):
                return key
        except RuleError as cause:
            error = RuleError(f"{name}: {key} {expression}: {cause}")
    if error:
        raise error
    return None


def _by_name(name: str, expression: RuleExpression, feature: Feature, listing: bool) -> Judgement:
    def hit(key: str) -> bool:
        return expression.holds(True, key)

    attributes = feature.attributes or {}
    try:
        elements: list[Instance] = [{"Name": key} for key in feature.flags or () if hit(key)]
        elements += [{"Name": key, "Value": attributes[key]} for key in attributes if hit(key)]
        elements = [element for element in elements if element["Name"] not in feature.unread]
        elements.sort(key=lambda element: element["Name"])
        elements += [one for one in feature.instances or () if any(map(hit, one))]
        unsure = MORE in feature.unread or any(map(hit, feature.unread))
    except RuleError as cause:
        raise RuleError(f"{name}: matchName {expression}: {cause}") from None
    if unsure and (listing or not elements):
        return _unknown(f"{name} could be read only in part")
    if elements:
        return _true(elements)
    return _false(f"{name}: matchName {expression}: saw no such name")
