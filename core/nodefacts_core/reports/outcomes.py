"""Where what a machine would get differs from what a test says, and why."""

from collections.abc import Collection, Iterator, Mapping
from typing import TypedDict

from nodefacts_core.base.errors import did_you_mean
from nodefacts_core.facts.model import Facts
from nodefacts_core.health.coverage import unchecked
from nodefacts_core.health.verdicts import Status
from nodefacts_core.kube.syntax import FEATURE, prefixed
from nodefacts_core.labelers.vendors import VENDOR_PREFIXES
from nodefacts_core.node.outputs import Kind, OutputKey, label_key, static_outputs
from nodefacts_core.planning.desired import Desired
from nodefacts_core.reports.labels import LabelsView, origin
from nodefacts_core.reports.missing import how_it_fared, rules_that_give, why_missing
from nodefacts_core.reports.suites import Case
from nodefacts_core.reports.trial import Trial
from nodefacts_core.rules.engine import RuleResult
from nodefacts_core.rules.groups import membership

_UNKNOWN = "unknown"
_MEMBERSHIP = {True: "member", False: "no member", None: _UNKNOWN}


class Mismatch(TypedDict):
    # It is label, annotation, extended resource, taint, key, fault, group or rule.
    kind: str
    key: str
    # None stands for a key that is absent.
    expected: str | None
    actual: str | None
    why: list[str]


class CaseResult(TypedDict):
    file: str
    name: str
    passed: bool
    differences: list[Mismatch]
    warnings: list[str]


class ResultsView(TypedDict):
    tests: list[CaseResult]
    passed: int
    failed: int


def mismatches(case: Case, trial: Trial, view: LabelsView) -> list[Mismatch]:
    """`view` is what `labels` would print of the trial."""
    has = _values_in(view, trial.desired)
    return [
        *_unusable_rules(view),
        *_of_values(case.values, has, trial.desired),
        *_of_absent_keys(case, has, trial.desired),
        *_of_taints(case, has, trial.desired),
        *_of_faults(case, trial.desired),
        *_of_groups(case, trial),
    ]


def _name(key: OutputKey) -> str:
    """A taint's is without its effect."""
    return key.name.partition(":")[0]


def _keys_of_rules(desired: Desired) -> set[OutputKey]:
    return {key for rule, _ in desired.outcomes for key in static_outputs(rule)}


def _mismatch(
    kind: str, key: str, expected: str | None, actual: str | None, why: list[str]
) -> Mismatch:
    return {"kind": kind, "key": key, "expected": expected, "actual": actual, "why": why}


def _values_in(view: LabelsView, desired: Desired) -> dict[OutputKey, str]:
    """The view also has the GPU Operator's labels, which are no outputs."""
    labels = {label_key(name): value for name, value in view["labels"].items()}
    return {key: output.value for key, output in desired.outputs.items()} | labels


def _unusable_rules(view: LabelsView) -> Iterator[Mismatch]:
    for rule in view.get("unusableRules", ()):
        why = [one.message for one in view["problems"] if one.subject == f"rule {rule}"]
        yield _mismatch("rule", rule, "usable", "unusable", why)


def _why(key: OutputKey, desired: Desired) -> list[str]:
    """Says where a key's value comes from, and which term keeps each other rule from giving it."""
    name = _name(key)
    if (output := desired.outputs.get(key)) is None:
        return [desired.refused.get(key) or why_missing(OutputKey(key.kind, name), desired)]
    others = (
        how_it_fared(rule, outcome)
        for rule, outcome in rules_that_give(name, desired)
        if outcome.verdict is not RuleResult.MATCHED
    )
    return [f"origin: {origin(output)}", *others]


def _is_named(key: OutputKey, written: str) -> bool:
    """A name with no prefix stands for that name under any."""
    name = _name(key)
    return written in (name, name.rpartition("/")[2])


def _full_key(written: OutputKey, has: Collection[OutputKey]) -> OutputKey:
    usual = OutputKey(written.kind, prefixed(written.name))
    if usual in has or written.kind is Kind.TAINT:
        return usual
    return next(
        (key for key in has if key.kind is usual.kind and _is_named(key, written.name)), usual
    )


def doubts(case: Case, desired: Desired) -> Iterator[str]:
    """Says where a test passes, and may do so only through a slip."""
    given = {_name(key) for key in _keys_of_rules(desired)}
    for name in case.absent:
        is_for_rules = "/" in name and not name.startswith((FEATURE, *VENDOR_PREFIXES))
        if is_for_rules and not any(rules_that_give(name, desired)):
            yield f"no rule of these files gives {name}{did_you_mean(name, given)}"
    expectations = desired.inputs.policy.expectations
    if case.faults is not None and expectations.entries and not expectations.of(case.node_labels):
        yield "no entry of `expect` matches this node; give the test nodeLabels if one should"


def _of_values(
    wanted: Mapping[OutputKey, str], has: Mapping[OutputKey, str], desired: Desired
) -> Iterator[Mismatch]:
    for written, value in wanted.items():
        key = _full_key(written, has)
        if has.get(key) != value:
            yield _mismatch(key.kind.noun, key.name, value, has.get(key), _why(key, desired))


def _undecided(name: str, desired: Desired) -> list[str]:
    return [
        how_it_fared(rule, outcome)
        for rule, outcome in rules_that_give(name, desired)
        if outcome.verdict is RuleResult.UNKNOWN
    ]


def _of_absent_keys(
    case: Case, has: Mapping[OutputKey, str], desired: Desired
) -> Iterator[Mismatch]:
    """A key whose rule is undecided is not absent, since the whole machine might get it."""
    for name in case.absent:
        present = [key for key in has if _is_named(key, name)]
        for key in present:
            yield _mismatch(key.kind.noun, key.name, None, has[key], _why(key, desired))
        names = {prefixed(name), *(_name(k) for k in _keys_of_rules(desired) if _is_named(k, name))}
        why = [text for full in sorted(names) for text in _undecided(full, desired)]
        if why and not present:
            yield _mismatch("key", name, None, _UNKNOWN, why)


def _of_taints(case: Case, has: Mapping[OutputKey, str], desired: Desired) -> Iterator[Mismatch]:
    if case.taints is None:
        return
    wanted = {OutputKey(Kind.TAINT, name): value for name, value in case.taints.items()}
    yield from _of_values(wanted, has, desired)
    possible = _keys_of_rules(desired) | has.keys()
    for key in sorted(one for one in possible - wanted.keys() if one.kind is Kind.TAINT):
        if key in has:
            yield _mismatch(key.kind.noun, key.name, None, has[key], _why(key, desired))
        elif why := _undecided(_name(key), desired):
            yield _mismatch(key.kind.noun, key.name, None, _UNKNOWN, why)


def _of_faults(case: Case, desired: Desired) -> Iterator[Mismatch]:
    if case.faults is None:
        return
    found, verdicts = desired.health.faults, (desired.health.gpu, desired.health.rdma)
    if unread := [one.because for one in verdicts if one and one.status is Status.UNKNOWN]:
        yield _mismatch("fault", "of any check", "known", _UNKNOWN, unread)
    for check in sorted(case.faults - {fault.check for fault in found}):
        yield _mismatch("fault", check, "open", None, [_why_no_fault(check, desired.inputs.facts)])
    for check in sorted({fault.check for fault in found} - case.faults):
        why = [str(fault) for fault in found if fault.check == check]
        yield _mismatch("fault", check, None, "open", why)


def _why_no_fault(check: str, facts: Facts) -> str:
    why = unchecked(facts).get(check)
    return f"it is not checked, since {why}" if why else "the check finds nothing, or is turned off"


def _of_groups(case: Case, trial: Trial) -> Iterator[Mismatch]:
    for name, is_member in case.groups.items():
        if (outcomes := trial.groups.get(name)) is None:
            why = [f"the rules have no such NodeFeatureGroup{did_you_mean(name, trial.groups)}"]
            yield _mismatch("group", name, _MEMBERSHIP[is_member], None, why)
        elif (found := membership(outcomes)) != is_member:
            why = [
                f"rule {rule.id} matches"
                if one.verdict is RuleResult.MATCHED
                else how_it_fared(rule, one)
                for rule, one in outcomes
            ]
            yield _mismatch("group", name, _MEMBERSHIP[is_member], _MEMBERSHIP[found], why)
