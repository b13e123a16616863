"""Label selectors, as Kubernetes reads them."""

import pytest

from nodefacts_core.base.errors import BadInput
from nodefacts_core.kube.selectors import parse_selector, satisfies


@pytest.mark.parametrize(
    ("operator", "operands", "meeting", "failing"),
    [
        pytest.param("In", ["a", ""], ["a", ""], ["b", None], id="empty-is-not-missing"),
        pytest.param("NotIn", ["a"], ["b", None], ["a"], id="not-in-takes-a-missing-label"),
        pytest.param("Exists", [], [""], [None], id="exists"),
        pytest.param("DoesNotExist", [], [None], [""], id="does-not-exist"),
        pytest.param("Gt", ["9"], ["10", "010"], ["9", "12.8", "1_0", None], id="whole-numbers"),
        pytest.param("Lt", ["9"], ["8"], ["9", "", None], id="missing-is-not-zero"),
        pytest.param("Gt", ["1"], [], [str(2**63)], id="past-64-bits"),
        pytest.param("Gt", ["40Gi"], [], ["81559"], id="a-quantity-is-no-bound"),
    ],
)
def test_operators(operator, operands, meeting, failing):
    assert [value for value in meeting + failing if satisfies(value, operator, operands)] == meeting


def test_every_requirement_of_a_selector_must_hold():
    body = {"matchLabels": {"a": "1"}, "matchExpressions": [{"key": "b", "operator": "Exists"}]}
    labels = [{"a": "1", "b": ""}, {"a": "1"}, {"b": ""}]
    assert list(map(parse_selector(body, "s").matches, labels)) == [True, False, False]
    assert parse_selector({}, "s").matches({})


@pytest.mark.parametrize(
    ("expression", "hint"),
    [
        pytest.param({"operator": "In"}, "need values", id="in-without-values"),
        pytest.param({"operator": "Exists", "values": ["a"]}, "take none", id="exists-with-values"),
        pytest.param({"operator": "Gt", "values": ["1"]}, "use one of", id="gt-is-for-affinity"),
        pytest.param({"operator": "Exists", "key": None}, "has no key", id="no-key"),
    ],
)
def test_selectors_that_are_refused(expression, hint):
    with pytest.raises(BadInput, match=hint):
        parse_selector({"matchExpressions": [{"key": "a", **expression}]}, "s")
