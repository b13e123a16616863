"""Evaluating rules in order, with back-references, on facts that may be partly unknown."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

from nodefacts_core.base.cache import Cache
from nodefacts_core.base.errors import quoted
from nodefacts_core.facts.catalog import BACKREFERENCES
from nodefacts_core.facts.model import ABSENT, MORE, Facts, Feature, Instance, Section, ok
from nodefacts_core.rules.expressions import RuleError
from nodefacts_core.rules.model import Rule, RuleTerm
from nodefacts_core.rules.terms import Truth, judge

MAX_TEMPLATE_KEYS = 500
_CACHE_BYTES = 32 * 2**20
# Every kernel has these features, so a node without one lacks only the file that tells of it.
_FROM_A_FILE = {
    "kernel.enabledmodule": "/lib/modules/RELEASE/modules.builtin",
    "kernel.config": "/proc/config.gz or /boot/config-RELEASE, or set sources.kernel.kconfigFile",
}

# Matched elements by domain and feature: what a template sees as `.pci.device`.
TemplateData = dict[str, dict[str, list[Instance]]]
# Gives a template's output, or raises RuleError, NotRendered or Skipped.
Render = Callable[[str, TemplateData], str]


class NotRendered(Exception):
    """The template has not run yet. Ask again later."""


class Skipped(Exception):
    """The template will not be run on this data. The text says why."""


class RuleResult(StrEnum):
    MATCHED = "matched"
    NO_MATCH = "no match"
    UNKNOWN = "unknown"
    FAILED = "failed"


@dataclass(frozen=True, slots=True)
class Outcome:
    verdict: RuleResult
    why: str = ""
    labels: Mapping[str, str] = field(default_factory=dict)
    vars: Mapping[str, str] = field(default_factory=dict)
    # Whether `why` needs a person's attention, since no section reports it.
    is_problem: bool = False


_HOLDS = Outcome(RuleResult.MATCHED)
NOT_RENDERED = Outcome(RuleResult.UNKNOWN, "its template has not run yet")


class _Evaluation(NamedTuple):
    """All that an outcome depends on."""

    rule: bytes
    sections: tuple[bytes | str | None, ...]


class Engine:
    """Remembers outcomes by what a rule read, so that like nodes cost one evaluation."""

    def __init__(self, render: Render) -> None:
        self._render = render
        self._outcomes: Cache[Outcome] = Cache(_CACHE_BYTES)
        self.evaluations = 0

    def run(
        self, rules: Iterable[Rule], facts: Facts, matched: "Backreferences"
    ) -> Iterator[tuple[Rule, Outcome]]:
        for rule in rules:
            sections = {name: facts[name] for name in rule.reads}
            if BACKREFERENCES in sections:
                sections[BACKREFERENCES] = matched.section(facts[BACKREFERENCES])
            outcome = self._outcome(rule, sections)
            matched.record(rule, outcome)
            yield rule, outcome

    def keep_only(self, rules: Iterable[Rule]) -> None:
        """Each edit of a rule can leave an outcome behind for every node."""
        current = {rule.fingerprint for rule in rules}
        self._outcomes.discard(lambda key: key.rule not in current)

    def _outcome(self, rule: Rule, sections: Mapping[str, Section]) -> Outcome:
        key = _Evaluation(rule.fingerprint, tuple(map(_identity, sections.values())))
        if outcome := self._outcomes.get(key):
            return outcome
        self.evaluations += 1
        try:
            outcome = _with_warning(_evaluate(rule, sections, self._render), rule.warning)
        except NotRendered:
            return NOT_RENDERED
        except Skipped as error:
            return Outcome(RuleResult.UNKNOWN, str(error), is_problem=True)
        except RuleError as error:
            outcome = Outcome(RuleResult.FAILED, str(error))
        pairs = (*outcome.labels.items(), *outcome.vars.items())
        weight = 600 + len(outcome.why) + sum(150 + len(k) + len(v) for k, v in pairs)
        self._outcomes.put(key, outcome, weight)
        return outcome


class Backreferences:
    """The feature `rule.matched`, as it grows along a list of rules."""

    def __init__(self, doubts_failures: bool = False) -> None:
        """In NFD a rule that fails has not matched. With `doubts_failures` that is unknown."""
        self._doubts_failures = doubts_failures
        self._exists = False
        self._values: dict[str, str] = {}
        self._unsure: set[str] = set()

    def section(self, published: Section = ABSENT) -> Section:
        if not self._exists:
            return published
        feature = Feature(attributes=dict(self._values), unread=frozenset(self._unsure))
        return ok(published.feature.merged(feature) if published.feature else feature)

    def record(self, rule: Rule, outcome: Outcome) -> None:
        self._exists |= outcome.verdict is not RuleResult.FAILED
        if outcome.verdict is RuleResult.UNKNOWN:
            # Without this, a later `DoesNotExist` would take "not known" for "did not match".
            self._unsure.update(rule.labels, rule.vars)
            if rule.templated:
                self.doubt_everything()
        elif self._doubts_failures and has_error(rule, outcome):
            self._exists = True
            self._unsure.update(rule.labels, rule.vars)
            if rule.templated or rule.defect:
                self._unsure.add(MORE)
        for made in (outcome.labels, outcome.vars):
            self._values.update(made)
            self._unsure.difference_update(made)

    def doubt_everything(self) -> None:
        self._exists = True
        self._unsure.update(self._values, [MORE])


def has_error(rule: Rule, outcome: Outcome) -> bool:
    """A malformed rule counts even where it stopped before its error, since it is not as meant."""
    if outcome.verdict is RuleResult.NO_MATCH:
        return rule.is_malformed
    return outcome.verdict is RuleResult.FAILED


def _identity(section: Section) -> bytes | str | None:
    if section.feature:
        return section.feature.fingerprint
    return section.reason if section.blind else None


def _with_warning(outcome: Outcome, warning: str) -> Outcome:
    if not warning:
        return outcome
    return replace(outcome, why="; ".join(filter(None, (outcome.why, warning))), is_problem=True)


def _evaluate(rule: Rule, sections: Mapping[str, Section], render: Render) -> Outcome:
    if rule.defect:
        raise RuleError(rule.defect)
    labels: dict[str, str] = {}
    variables: dict[str, str] = {}

    def branch(terms: tuple[RuleTerm, ...]) -> Outcome:
        outcome, data = _all_hold(terms, sections, rule.templated)
        if outcome.verdict is RuleResult.MATCHED:
            labels.update(_expand("labelsTemplate", rule.labels_template, data, render))
            variables.update(_expand("varsTemplate", rule.vars_template, data, render))
        return outcome

    of_any = _any_holds(rule, branch) if rule.any_of else _HOLDS
    if of_any.verdict is RuleResult.NO_MATCH:
        return of_any
    of_all = branch(rule.all_of) if rule.all_of else _HOLDS
    if of_all.verdict is RuleResult.NO_MATCH:
        return of_all
    for outcome in (of_any, of_all):
        if outcome.verdict is RuleResult.UNKNOWN:
            return outcome
    return Outcome(RuleResult.MATCHED, "", {**labels, **rule.labels}, {**variables, **rule.vars})


def _any_holds(rule: Rule, branch: Callable[[tuple[RuleTerm, ...]], Outcome]) -> Outcome:
    first: dict[RuleResult, Outcome] = {}
    for terms in rule.any_of:
        try:
            outcome = branch(terms)
        except RuleError:
            if RuleResult.UNKNOWN not in first:
                raise
            break  # The unknown branch may be true, and then this one is never reached.
        first.setdefault(outcome.verdict, outcome)
        if outcome.verdict is RuleResult.MATCHED and not rule.templated:
            return outcome
    if decided := first.get(RuleResult.UNKNOWN) or first.get(RuleResult.MATCHED):
        return decided
    failed = first[RuleResult.NO_MATCH]
    return replace(failed, why=f"no branch of matchAny holds; in the first, {failed.why}")


def _all_hold(
    terms: tuple[RuleTerm, ...], sections: Mapping[str, Section], listing: bool
) -> tuple[Outcome, TemplateData]:
    outcome = Outcome(RuleResult.MATCHED)
    data: TemplateData = {}
    for term in terms:
        judgement = judge(term, sections[term.feature], listing)
        match judgement.truth:
            case Truth.FALSE:
                return _no_match(term, sections[term.feature], judgement.why), {}
            case Truth.UNKNOWN:
                outcome = Outcome(RuleResult.UNKNOWN, judgement.why)
            case Truth.TRUE:
                pass
        domain, _, name = term.written.partition(".")
        data.setdefault(domain, {}).setdefault(name, []).extend(judgement.elements)
    return outcome, data


def _no_match(term: RuleTerm, section: Section, why: str) -> Outcome:
    if section.feature is None and (file := _FROM_A_FILE.get(term.feature)):
        return Outcome(RuleResult.NO_MATCH, f"{why}; check that it has {file}", is_problem=True)
    return Outcome(RuleResult.NO_MATCH, why)


def _expand(which: str, template: str, data: TemplateData, render: Render) -> dict[str, str]:
    if not template:
        return {}
    try:
        output = render(template, data)
    except RuleError as error:
        raise RuleError(f"{which}: {error}") from None
    pairs = {}
    for line in filter(None, map(str.strip, output.split("\n"))):
        key, equals, value = line.partition("=")
        if not equals:
            raise RuleError(f"{which} gave the line {quoted(line)}; each line must be key=value")
        pairs[key] = value
    if len(pairs) > MAX_TEMPLATE_KEYS:
        raise RuleError(f"{which} gave {len(pairs)} keys; the limit is {MAX_TEMPLATE_KEYS}")
    return pairs
