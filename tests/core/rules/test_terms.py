"""Terms and groups in three-valued logic: None is "not known"."""

import pytest

from nodefacts_core.facts.model import ABSENT, MORE, Facts, Feature, ok, unknown
from nodefacts_core.rules.engine import Engine
from nodefacts_core.rules.groups import is_member
from nodefacts_core.rules.parse import parse_rules
from nodefacts_core.rules.spelling import is_misspelt
from nodefacts_core.rules.terms import Truth, judge
from tests.support.common import match
from tests.support.wire import instances

TRUE, FALSE, UNKNOWN = Truth.TRUE, Truth.FALSE, Truth.UNKNOWN
FLAG, TWO = ok(Feature(flags=frozenset("a"))), instances({"a": "1", "b": "2"}, {"a": "2", "b": "1"})
NO_B = ok(Feature(attributes={"a": "1"}, unread=frozenset("b")))
NO_B_OF_ONE = ok(Feature(instances=[{"a": "1"}], unread=frozenset("b")))
CUT_SHORT = ok(Feature(instances=[{"a": "1"}], unread=frozenset({MORE})))


def rules(*terms):
    return parse_rules([{"name": "r", "matchFeatures": one} for one in terms], "rules", "test")


def truth(terms, section, listing=False):
    (rule,) = rules(terms)
    (term,) = rule.terms()
    return judge(term, section, listing).truth


@pytest.mark.parametrize(
    ("section", "expressions", "expected"),
    [
        pytest.param(ABSENT, {"a": "DoesNotExist"}, FALSE, id="an-absent-feature-fails-any-term"),
        pytest.param(unknown("EIO"), {"a": "DoesNotExist"}, UNKNOWN, id="an-unknown-feature"),
        pytest.param(FLAG, {"a": "Exists", "b": "DoesNotExist"}, TRUE, id="flags"),
        pytest.param(FLAG, {"a": "IsTrue"}, FALSE, id="a-flag-has-no-value"),
        pytest.param(NO_B, {"a": ["1"]}, TRUE, id="the-unread-element-is-not-asked-for"),
        pytest.param(NO_B, {"a": ["1"], "b": "DoesNotExist"}, UNKNOWN, id="true-and-unknown"),
        pytest.param(NO_B, {"b": "Exists", "c": "Exists"}, FALSE, id="unknown-and-false"),
        pytest.param(NO_B, {"a": "Gt", "c": "Exists"}, FALSE, id="an-error-and-false"),
        pytest.param(TWO, {"a": ["1"], "b": ["2"]}, TRUE, id="one-instance-satisfies-all"),
        pytest.param(TWO, {"a": ["1"], "b": ["1"]}, FALSE, id="two-instances-do-not-add-up"),
        pytest.param(instances(), {"a": "DoesNotExist"}, FALSE, id="no-instances"),
        pytest.param(NO_B_OF_ONE, {"a": ["1"], "b": ["1"]}, UNKNOWN, id="an-instance-may-match"),
        pytest.param(NO_B_OF_ONE, {"a": ["2"], "b": ["1"]}, FALSE, id="it-fails-on-what-is-known"),
        pytest.param(CUT_SHORT, {"a": ["1"]}, TRUE, id="found-in-a-partial-list"),
        pytest.param(CUT_SHORT, {"a": ["2"]}, UNKNOWN, id="not-found-in-a-partial-list"),
    ],
)
def test_match_expressions(section, expressions, expected):
    assert truth(match("x.y", **expressions), section) is expected


def test_a_template_needs_the_whole_list():
    assert truth(match("x.y", a=["1"]), CUT_SHORT, listing=True) is UNKNOWN


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        pytest.param(["a", "b"], TRUE, id="one-hit-is-enough"),
        pytest.param(["b"], UNKNOWN, id="only-an-unread-name"),
        pytest.param(["1"], FALSE, id="a-value-is-no-name"),
    ],
)
def test_match_name(names, expected):
    assert truth([{"feature": "x.y", "matchName": {"op": "In", "value": names}}], NO_B) is expected


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        pytest.param(["x.unread", "x.there"], True, id="one-match-is-enough"),
        pytest.param(["x.absent"], False, id="no-match"),
        pytest.param(["x.absent", "x.unread"], None, id="one-rule-may-match"),
        pytest.param(["pci.devcie"], None, id="a-typo-empties-no-group"),
        pytest.param([], False, id="no-rules"),
    ],
)
def test_membership_of_a_group(features, expected):
    facts = Facts({"x.there": FLAG, "x.unread": unknown("EIO")})
    assert is_member(rules(*map(match, features)), facts, Engine(render=None)) is expected


@pytest.mark.parametrize(
    ("feature", "elements", "expected"),
    [
        pytest.param("kernel.loadedmodules", [], True, id="a-plural"),
        pytest.param("gpu.device", ["name", "memory_mb"], True, id="an-element"),
        pytest.param("gpu.device", ["name", "memory_mib"], False, id="correct"),
        pytest.param("acme.device", ["vendr"], False, id="a-third-partys-feature"),
        pytest.param("kernel.config", ["NO_HS"], False, id="an-open-set-of-elements"),
        pytest.param("pci.device", ["calss"], True, id="swapped-letters"),
        pytest.param("npu.device", [], False, id="another-kind-of-device"),
    ],
)
def test_spelling(feature, elements, expected):
    assert is_misspelt(feature, elements) is expected
