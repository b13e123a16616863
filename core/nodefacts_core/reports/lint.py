"""Mistakes that can be seen in a rule without any node. NFD passes them in silence."""

import re
from collections.abc import Collection, Iterable, Iterator

from nodefacts_core.base.errors import Problem, did_you_mean, quoted
from nodefacts_core.config.cluster import Config
from nodefacts_core.facts.catalog import (
    AFFINITY,
    BACKREFERENCES,
    FAULT_FIELDS,
    FAULTS,
    FEATURES,
    PCI_FIELDS,
    SPECS,
    FeatureSpec,
)
from nodefacts_core.health.checks import CHECKS, Component, Remedy
from nodefacts_core.node.outputs import Kind, static_outputs
from nodefacts_core.planning.desired import Desired
from nodefacts_core.planning.filters import ANY_VALUE, refusal
from nodefacts_core.rules.engine import RuleResult
from nodefacts_core.rules.expressions import PRESENCE, RuleExpression
from nodefacts_core.rules.model import Rule, RuleTerm
from nodefacts_core.rules.spelling import is_misspelt

_BUILT_IN = (*FEATURES, BACKREFERENCES, FAULTS, AFFINITY)
_FAULT_VALUES: dict[str, Collection[str]] = {
    "component": list(Component),
    "check": list(CHECKS),
    "level": ["fail", "warn"],
    "remedy": list(Remedy),
}


def lint(rule: Rule, config: Config, published: Collection[str] = ()) -> list[str]:
    """`published` names the features that third parties add to the built-in ones."""
    if rule.defect:
        return [rule.defect]
    warnings = [warning for term in rule.terms() for warning in _term(term, published)]
    if rule.templated and not (rule.all_of or rule.any_of):
        warnings.append("a template runs only in a rule with matchFeatures or matchAny; add one")
    for key, value in static_outputs(rule).items():
        dynamic = value.startswith("@") and key.kind in (Kind.LABEL, Kind.RESOURCE)
        if reason := refusal(key, ANY_VALUE if dynamic else value, config):
            warnings.append(reason)
    return list(dict.fromkeys(warnings))


def with_mistakes(
    desired: Desired, published: Collection[str], groups: Iterable[Rule] = ()
) -> Desired:
    """Make the mistakes in all rules problems of one node, for a person who is trying them."""
    policy = desired.inputs.policy
    found = (
        Problem(f"rule {rule.id}", text)
        for rule in (*policy.config.custom_rules, *policy.rules, *groups)
        for text in lint(rule, policy.config, published)
    )
    return desired._replace(problems=(*desired.problems, *found))


def mistakes(rule: Rule, config: Config, published: Collection[str]) -> list[str]:
    """Unlike `lint`, this takes a feature that is far from any of ours for a third party's."""
    foreign = [
        term.feature
        for term in rule.terms()
        if term.feature not in _BUILT_IN and not is_misspelt(term.feature, ())
    ]
    return lint(rule, config, {*published, *foreign})


def failing(rules: Iterable[Rule], desired: Desired) -> set[str]:
    """The ids of those rules that fail on a node, or give it an output that is refused."""
    # A rule that does not match can have a problem too, which is then the machine's.
    unmatched = {
        rule for rule, outcome in desired.outcomes if outcome.verdict is RuleResult.NO_MATCH
    }
    subjects = {problem.subject for problem in desired.problems}
    return {rule.id for rule in rules if f"rule {rule.id}" in subjects and rule not in unmatched}


def _term(term: RuleTerm, published: Collection[str]) -> Iterator[str]:
    known = (*_BUILT_IN, *published)
    if term.feature not in known:
        yield (
            f"no agent or NodeFeature object provides the feature {quoted(term.feature)}, "
            f"so the term never matches{did_you_mean(term.feature, known)}"
        )
    if term.name and term.name.defect:
        yield f"{term.feature}: matchName {term.name}: {term.name.defect}"
    for element, expression in (term.expressions or {}).items():
        if expression.defect:
            yield f"{term.feature}: {element} {expression}: {expression.defect}"
        elif term.feature not in published and (trap := _trap(term.feature, element, expression)):
            yield f"{term.feature}: {element} {expression}: {trap}"


def _trap(feature: str, element: str, expression: RuleExpression) -> str | None:
    if feature == FAULTS:
        return _fault_trap(element, expression)
    spec = SPECS.get(feature) or FeatureSpec(name=feature)
    if spec.elements is not None and element not in spec.elements:
        return f"the feature has no such element{did_you_mean(element, spec.elements)}"
    is_flag = spec.is_flags_only or (feature == "cpu.cpuid" and element != "AVX10_VERSION")
    if is_flag and expression.op not in PRESENCE:
        return "a flag has no value, so this never matches; use Exists or DoesNotExist"
    if feature == "kernel.config" and element.startswith("CONFIG_"):
        return "options are named without CONFIG_"
    is_id = feature == "pci.device" and element in PCI_FIELDS and expression.op in ("In", "NotIn")
    if is_id and not all(re.fullmatch("[0-9a-f]{4}", text) for text in expression.operands):
        return "PCI ids are four lower-case hex digits without 0x, such as 10de or 0302"
    return None


def _fault_trap(element: str, expression: RuleExpression) -> str | None:
    if element not in FAULT_FIELDS:
        return f"the feature has no such element{did_you_mean(element, FAULT_FIELDS)}"
    if element in _FAULT_VALUES and expression.op in ("In", "NotIn"):
        known = _FAULT_VALUES[element]
        for word in expression.operands:
            if word not in known:
                return f"no fault has the {element} {quoted(word)}{did_you_mean(word, known)}"
    return None
