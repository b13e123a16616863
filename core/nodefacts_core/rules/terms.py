"""One term against one feature: true, false, or not known."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from nodefacts_core.base.errors import quoted
from nodefacts_core.facts.model import MORE, Feature, Instance, Section
from nodefacts_core.rules.expressions import RuleError, RuleExpression
from nodefacts_core.rules.model import RuleTerm


@dataclass(frozen=True, slots=True)
class Judgement:
    # None when the answer hangs on something that could not be read.
    holds: bool | None
    elements: Sequence[Instance] = ()
    why: str = ""


def judge(term: RuleTerm, section: Section, listing: bool) -> Judgement:
    """With `listing`, a template will see the matched elements, so all must be known."""
    feature = section.feature
    if section.blind:
        return Judgement(None, why=f"{term.feature} is unknown: {section.reason}")
    if feature is None:
        return Judgement(False, why=f"{term.feature}: this node has no such feature")
    parts = []
    if term.expressions is not None:
        parts.append(_by_expressions(term.feature, term.expressions, feature, listing))
    if term.name is not None and not (parts and parts[0].holds is False):
        parts.append(_by_name(term.feature, term.name, feature, listing))
    for verdict in (False, None):
        for part in parts:
            if part.holds is verdict:
                return part
    return Judgement(True, [element for part in parts for element in part.elements])


def _by_expressions(
    name: str, expressions: Mapping[str, RuleExpression], feature: Feature, listing: bool
) -> Judgement:
    sides = []
    if feature.flags is not None or feature.attributes is not None:
        sides.append(_on_elements(name, expressions, feature))
    if feature.instances is not None:
        sides.append(_on_instances(name, expressions, feature, listing))
    if any(side.holds for side in sides):
        return Judgement(True, [element for side in sides for element in side.elements])
    sides.sort(key=lambda side: side.holds is not None)
    return sides[0] if sides else Judgement(False, why=f"{name} has no elements")


def _on_elements(
    name: str, expressions: Mapping[str, RuleExpression], feature: Feature
) -> Judgement:
    flags, attributes = feature.flags, feature.attributes
    elements: list[Instance] = []
    error, unsure = None, ""
    for key, expression in expressions.items():
        flagged, value = key in (flags or ()), (attributes or {}).get(key)
        missing = not flagged and value is None
        if key in feature.unread or (missing and MORE in feature.unread):
            unsure = key
            continue
        try:
            on_flags = flags is not None and expression.holds(flagged, None)
            on_values = attributes is not None and expression.holds(value is not None, value)
        except RuleError as cause:
            # NFD tries expressions in random order. Here a false one always beats an error.
            error = RuleError(f"{name}: {key} {expression}: {cause}")
            continue
        if not (missing if expression.op == "DoesNotExist" else on_flags or on_values):
            saw = "no such element" if missing else "a flag" if value is None else quoted(value)
            return Judgement(False, why=f"{name}: {key} {expression}: saw {saw}")
        elements += [{"Name": key}] * on_flags + [{"Name": key, "Value": value or ""}] * on_values
    if error:
        raise error
    if unsure:
        return Judgement(None, why=f"{name}: {unsure} is unknown")
    return Judgement(True, elements)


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
        return Judgement(None, why=f"{name} could be read only in part")
    if matched:
        return Judgement(True, matched)
    if not stopped:
        return Judgement(False, why=f"{name} has no instances")
    key = max(stopped)
    seen = ["no such attribute" if v is None else quoted(v) for v in dict.fromkeys(stopped[key])]
    saw = ", ".join(seen[:6]) + (", ..." if len(seen) > 6 else "")
    among = " where the earlier expressions hold" if key != min(expressions) else ""
    return Judgement(False, why=f"{name}: {key} {expressions[key]}: saw {saw}{among}")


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
        return Judgement(None, why=f"{name} could be read only in part")
    if elements:
        return Judgement(True, elements)
    return Judgement(False, why=f"{name}: matchName {expression}: saw no such name")
