"""The operators, on one value."""

import pytest

from nodefacts_core.rules.expressions import RuleError, compile_expression


@pytest.mark.parametrize(
    ("op", "operands", "holding", "failing"),
    [
        pytest.param("Exists", (), [""], [None], id="exists"),
        pytest.param("DoesNotExist", (), [None], [""], id="does-not-exist"),
        pytest.param("In", ("a", "b"), ["b"], ["B", "ab", None], id="in-is-exact"),
        pytest.param("NotIn", ("a",), ["b"], ["a", None], id="not-in-needs-the-element"),
        pytest.param("InRegexp", ("b$", "^x"), ["ab", "xy"], ["ba", "b\n"], id="re2-searches"),
        pytest.param("Gt", ("9",), ["10", "010", "+10"], ["9", "-10"], id="decimal-numbers"),
        pytest.param("Le", ("-1",), ["-1"], ["0", None], id="at-most"),
        pytest.param("GtLt", ("1", "3"), ["2"], ["1", "3"], id="an-open-range"),
        pytest.param("GeLe", ("1", "3"), ["1", "3"], ["0", "4"], id="a-closed-range"),
        pytest.param("IsTrue", (), ["true"], ["True", "1", None], id="is-true"),
        pytest.param("IsFalse", (), ["false"], ["", None], id="is-false"),
        pytest.param("Gt", ("x",), [], [None], id="a-bad-operand-is-not-reached"),
    ],
)
def test_operators(op, operands, holding, failing):
    expression = compile_expression(op, operands)
    assert [v for v in holding + failing if expression.holds(v is not None, v)] == holding


@pytest.mark.parametrize(
    ("op", "bound", "value", "expected"),
    [
        pytest.param("Gt", "570.86.15", "570.124.06", True, id="parts-are-numbers"),
        pytest.param("Ge", "v6.8.0", "6.8", True, id="missing-parts-are-zero"),
        pytest.param("Lt", "6.8.0", "6.8.0-rc1", False, id="a-suffix-does-not-count"),
    ],
)
def test_versions(op, bound, value, expected):
    assert compile_expression(op, (bound,), "version").holds(True, value) is expected


@pytest.mark.parametrize(
    ("op", "operands", "value_type", "value", "hint"),
    [
        pytest.param("Exists", ("a",), "", None, "takes no value", id="even-without-the-element"),
        pytest.param("In", (), "", "a", "at least one", id="no-operand"),
        pytest.param("Gt", ("1",), "", "1.5", "type: version", id="a-version-as-a-number"),
        pytest.param("Gt", ("1",), "", str(2**63), "64-bit", id="past-64-bits"),
        pytest.param("Gt", ("1",), "", "1_0", "whole number", id="pythons-underscore"),
        pytest.param("GeLe", ("2", "2"), "", "2", "less than", id="equal-bounds"),
        pytest.param("Gt", ("1",), "version", "5.15.167.4", "not a version", id="four-numbers"),
        pytest.param("Gt", ("1",), "float", "2", "unknown type", id="an-unknown-type"),
    ],
)
def test_errors(op, operands, value_type, value, hint):
    with pytest.raises(RuleError, match=hint):
        compile_expression(op, operands, value_type).holds(value is not None, value)
