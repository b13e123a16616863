"""The thirteen operators, compiled to tests on one value."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from nodefacts_core.base.errors import BadInput, did_you_mean, quoted
from nodefacts_core.parsing.patterns import compile_pattern

_COMPARISONS: dict[str, tuple[Callable[[Any, Any], bool], ...]] = {
    "Gt": (operator.gt,),
    "Ge": (operator.ge,),
    "Lt": (operator.lt,),
    "Le": (operator.le,),
    "GtLt": (operator.gt, operator.lt),
    "GeLe": (operator.ge, operator.le),
}
PRESENCE = ("Exists", "DoesNotExist")
OPERATORS = (*PRESENCE, "In", "NotIn", "InRegexp", *_COMPARISONS, "IsTrue", "IsFalse")

_INTEGER = re.compile(r"([+-]?)0*([0-9]{1,19})")
_SUFFIX = r"[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*"
_VERSION = re.compile(rf"v?([0-9]+)(?:\.([0-9]+))?(?:\.([0-9]+))?(?:-{_SUFFIX})?(?:\+{_SUFFIX})?")


class RuleError(Exception):
    """The rule cannot be evaluated, and yields nothing."""


@dataclass(frozen=True, slots=True)
class RuleExpression:
    op: str
    operands: tuple[str, ...]
    test: Callable[[str], bool]
    # Why the expression is malformed. As in NFD, that fails a rule only once it is reached.
    defect: str = ""

    def __str__(self) -> str:
        shown = ", ".join(operand[:40] for operand in self.operands[:8])
        more = ", ..." if len(self.operands) > 8 else ""
        return f"{self.op} [{shown}{more}]" if self.operands else self.op

    def holds(self, present: bool, value: str | None) -> bool:
        """Judge one element. A flag is present and has no value."""
        needs_value = self.op in OPERATORS and self.op not in PRESENCE
        if needs_value and value is None:
            return False
        if self.defect:
            raise RuleError(self.defect)
        if value is not None and needs_value:
            return self.test(value)
        return present == (self.op == "Exists")


def compile_expression(op: str, operands: tuple[str, ...], value_type: str = "") -> RuleExpression:
    try:
        return RuleExpression(op, operands, _test(op, operands, value_type))
    except (RuleError, BadInput) as error:
        return RuleExpression(op, operands, bool, defect=str(error))


def _test(op: str, operands: tuple[str, ...], value_type: str) -> Callable[[str], bool]:
    if op not in OPERATORS:
        raise RuleError(f"unknown operator {quoted(op)}{did_you_mean(op, OPERATORS)}")
    if op in _COMPARISONS:
        return _comparison(op, operands, value_type)
    if op in (*PRESENCE, "IsTrue", "IsFalse"):
        if operands:
            raise RuleError(f"{op} takes no value; remove it")
        expected = "true" if op == "IsTrue" else "false"
        return lambda value: value == expected
    if not operands:
        raise RuleError(f"{op} needs at least one value")
    if op == "InRegexp":
        patterns = [compile_pattern(operand) for operand in operands]
        return lambda value: any(pattern.found_in(value) for pattern in patterns)
    members = frozenset(operands)
    return lambda value: (value in members) == (op == "In")


def _comparison(op: str, operands: tuple[str, ...], value_type: str) -> Callable[[str], bool]:
    checks = _COMPARISONS[op]
    if len(operands) != len(checks):
        raise RuleError(f"{op} takes exactly {len(checks)} value(s), not {len(operands)}")
    if value_type not in ("", "version"):
        raise RuleError(f"unknown type {quoted(value_type)}; the only type is version")
    parse = _version if value_type else _integer
    bounds = [parse(operand) for operand in operands]
    if not value_type and len(bounds) == 2 and bounds[0] >= bounds[1]:
        raise RuleError(f"the first value of {op} must be less than the second")

    def test(value: str) -> bool:
        number = parse(value)
        return all(check(number, bound) for check, bound in zip(checks, bounds, strict=True))

    return test


def _integer(text: str) -> tuple[int, ...]:
    match = _INTEGER.fullmatch(text)
    if not match or not -(2**63) <= (number := int("".join(match.groups()))) < 2**63:
        hint = "; to compare versions add `type: version`" if "." in text else ""
        raise RuleError(f"{quoted(text)} is not a 64-bit whole number{hint}")
    return (number,)


def _version(text: str) -> tuple[int, ...]:
    match = _VERSION.fullmatch(text) if len(text) <= 256 else None
    numbers = tuple(int(part or 0) for part in match.groups()) if match else ()
    if not numbers or max(numbers) >= 2**64:
        raise RuleError(f"{quoted(text)} is not a version such as 1.2.3 or v1.2-rc1")
    return numbers
