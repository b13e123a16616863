"""A rule, compiled."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from nodefacts_core.rules.expressions import RuleExpression
from nodefacts_core.rules.spelling import is_misspelt

CUSTOM_D = "custom.d"


@dataclass(frozen=True, slots=True)
class RuleTerm:
    # Templates see the name as it was written; lookup is in lower case.
    written: str
    feature: str
    expressions: Mapping[str, RuleExpression] | None
    name: RuleExpression | None


@dataclass(frozen=True, eq=False)
class Rule:
    # The object, file or configuration key that holds the rule.
    owner: str
    name: str
    # Equal for equal bodies, so that editing one rule leaves the others' results cached.
    fingerprint: bytes
    all_of: tuple[RuleTerm, ...] = ()
    any_of: tuple[tuple[RuleTerm, ...], ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    labels_template: str = ""
    vars: Mapping[str, str] = field(default_factory=dict)
    vars_template: str = ""
    annotations: Mapping[str, str] = field(default_factory=dict)
    resources: Mapping[str, str] = field(default_factory=dict)
    # Values by `key:Effect`.
    taints: Mapping[str, str] = field(default_factory=dict)
    # Why the rule could not be read at all.
    defect: str = ""
    # What was passed over in a rule of custom.d, which has no other way to be said.
    warning: str = ""

    @cached_property
    def id(self) -> str:
        return f"{self.owner}/{self.name}"

    @cached_property
    def reads(self) -> tuple[str, ...]:
        return tuple(sorted({term.feature for term in self.terms()}))

    @cached_property
    def is_malformed(self) -> bool:
        """Whether some part of it would fail, or never match, on any node that reached it."""
        if self.defect or any(self.expression_defects()):
            return True
        return any(is_misspelt(term.feature, term.expressions or ()) for term in self.terms())

    @property
    def templated(self) -> bool:
        return bool(self.labels_template or self.vars_template)

    def expression_defects(self) -> Iterator[str]:
        for term in self.terms():
            for expression in (*(term.expressions or {}).values(), term.name):
                if expression and expression.defect:
                    yield expression.defect

    def terms(self) -> Iterator[RuleTerm]:
        for branch in (*self.any_of, self.all_of):
            yield from branch
