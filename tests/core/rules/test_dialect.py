"""Rules in the worker's style, in the configuration and in custom.d, as NFD decodes each."""

import pytest

from nodefacts_core.config.cluster import parse_config
from nodefacts_core.facts.model import ABSENT, Feature, ok
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import Kind
from nodefacts_core.planning.derive import derive
from nodefacts_core.planning.desired import Inputs
from nodefacts_core.planning.policy import Policy
from nodefacts_core.rules.engine import Engine
from tests.support.common import F
from tests.support.wire import facts_of

GOOD = "{name: good, labels: {good: a}}"


def result(rule, is_in_config, **sections):
    """Which of the rule and a good one beside it give their label, and all that is said."""
    rules = f"[{GOOD}, {{name: r, {rule}}}]"
    text = f"sources: {{custom: {rules}}}" if is_in_config else ""
    config, warnings = parse_config([("f", text.encode())])
    if not is_in_config:
        sections["custom_file"] = ok(Feature(attributes={"f": rules}))
    desired = derive(
        Inputs(LabelledNode(), facts_of("t4", **sections), Policy(config), Engine(None), 0)
    )
    given = [name for name in ("good", "mine") if F + name in desired.values(Kind.LABEL)]
    return given, "\n".join([*warnings, *map(str, desired.problems)])


def on_vendor(expression, beside=""):
    term = f"{{feature: pci.device, matchExpressions: {{vendor: {expression}}}{beside}}}"
    return f"labels: {{mine: a}}, matchFeatures: [{term}]"


BOTH, OTHER, NEITHER = ["good", "mine"], ["good"], []
IN_CAPITALS = "{Feature: pci.device, MatchExpressions: {vendor: {OP: In, Value: [%s]}}}"
ANY = f"Labels: {{mine: a}}, matchany: [{{MatchFeatures: [{IN_CAPITALS}]}}]"
# The rule, its result in the configuration and in custom.d, and what both say.
CASES = {
    "keys in any case": (ANY % "10de", BOTH, BOTH, ""),
    "they still decide": (ANY % "ffff", OTHER, OTHER, ""),
    "a key of a rule": (on_vendor("10de") + ", note: a", BOTH, NEITHER, "key 'note' has no effect"),
    "a key of a term": (on_vendor("10de", ", note: a"), BOTH, NEITHER, "under 'matchFeatures'"),
    "a key of an expression": (on_vendor("{op: Exists, note: a}"), BOTH, BOTH, "'note' under"),
    "a key of a false one": (on_vendor("{op: IsTrue, note: a}"), OTHER, OTHER, "'note' under"),
    "no operator": (on_vendor("{}"), BOTH, BOTH, ""),
    "a taint": (on_vendor("10de") + ", taints: []", BOTH, NEITHER, "to a NodeFeatureRule"),
    "the old form": ("value: a, matchOn: [{a: b}]", OTHER, NEITHER, "matchOn is"),
    "the old form with labels": ("labels: {mine: a}, matchOn: []", BOTH, NEITHER, "matchOn is"),
    "no feature": ("labels: {mine: a}, matchFeatures: [{}]", OTHER, OTHER, "needs a `feature`"),
}


@pytest.mark.parametrize(("rule", "in_config", "in_file", "text"), CASES.values(), ids=CASES)
def test_a_rule_in_both_places(rule, in_config, in_file, text):
    for is_in_config, expected in ((True, in_config), (False, in_file)):
        given, said = result(rule, is_in_config)
        assert given == expected
        assert text in said if text else not said


def test_a_rule_that_has_lost_its_condition_says_so():
    given, said = result("labels: {mine: a}, matchFeature: [{feature: a.b}]", is_in_config=True)
    assert given == BOTH
    assert "did you mean matchFeatures?" in said
    assert "so it matches every node" in said


@pytest.mark.parametrize(
    ("feature", "file"), [("kernel.enabledmodule", "modules.builtin"), ("kernel.config", "/boot")]
)
def test_a_rule_on_a_file_that_the_node_lacks_names_the_file(feature, file):
    rule = f"labels: {{mine: a}}, matchAny: [{{matchFeatures: [{{feature: {feature}}}]}}]"
    given, said = result(rule, is_in_config=True, **{feature: ABSENT})
    assert given == OTHER
    assert file in said
    assert result(on_vendor("10de"), is_in_config=True, **{feature: ABSENT}) == (BOTH, "")
