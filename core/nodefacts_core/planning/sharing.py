"""One plan for like nodes. A relabel then costs one planning for each class of node."""

import hashlib
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import msgspec

from nodefacts_core.base.cache import Cache
from nodefacts_core.facts.model import ABSENT, Facts, Section
from nodefacts_core.facts.personal import PERSONAL, impersonal
from nodefacts_core.health.verdicts import Health
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import Kind, OutputKey
from nodefacts_core.node.ownership import BASELINE, HEALTH_RECORD, HISTORY, NFD, OURS
from nodefacts_core.planning.derive import derive_with
from nodefacts_core.planning.desired import Desired, Inputs
from nodefacts_core.planning.health import health_of
from nodefacts_core.planning.plan import Plan, health_records, plan
from nodefacts_core.rules.custom_files import node_rules
from nodefacts_core.rules.engine import NOT_RENDERED, Outcome, RuleResult
from nodefacts_core.rules.expressions import RuleError
from nodefacts_core.rules.model import Rule, RuleTerm
from nodefacts_core.rules.terms import Truth, judge

_HOSTNAME = "kubernetes.io/hostname"
_MOST_CLASSES = 256
_OWN_RECORDS = (HISTORY, BASELINE, HEALTH_RECORD)
_NO_MATCH = Outcome(RuleResult.NO_MATCH)


class Planned(NamedTuple):
    """A node's desired state, and the plan that would reach it if nothing were deferred."""

    desired: Desired
    plan: Plan


def planned(inputs: Inputs) -> Planned:
    return _planned_with(inputs, health_of(inputs))


def _planned_with(inputs: Inputs, health: Health) -> Planned:
    desired = derive_with(inputs, health)
    return Planned(desired, plan(desired))


class _Shared(NamedTuple):
    planned: Planned
    # What the Node had under the keys that the plan bears on and the key leaves out.
    also_had: Mapping[OutputKey, str | None]


class _PersonalTerm(NamedTuple):
    term: RuleTerm
    is_listed: bool


class SharedPlans:
    """Gives what `planned` would. The key holds all that planning can read, but for the time."""

    def __init__(self) -> None:
        self.hits = 0
        self._plans: Cache[_Shared] = Cache(_MOST_CLASSES)
        # All the plans are made under the policy and the protection of these inputs.
        self._first: Inputs | None = None
        self._terms: list[_PersonalTerm] = []

    def planned(self, inputs: Inputs) -> Planned:
        if inputs.third_parties:
            return planned(inputs)
        node, facts, policy, first = inputs.node, inputs.facts, inputs.policy, self._first
        if first is None or first.policy is not policy or first.protection != inputs.protection:
            self._plans, self._first = Cache(_MOST_CLASSES), inputs
            self._terms = list(_personal_terms((*policy.config.custom_rules, *policy.rules)))
        try:
            of_rules = self._rules_key(facts)
        except RuleError:
            return planned(inputs)  # The error's text names the node's own values.
        # Health is judged for each node, and only its result is in the key. The record is not.
        health = health_of(inputs)
        key = (
            _node_key(node),
            _facts_key(facts),
            of_rules,
            inputs.position,
            inputs.is_silent,
            health.impersonal(),
        )
        shared = self._plans.get(key)
        if shared and all(node.value(output) == had for output, had in shared.also_had.items()):
            self.hits += 1
            return _as_own(shared.planned, inputs, health)
        made = _planned_with(inputs, health)
        if _can_be_shared(made.desired):
            self._plans.put(key, _for_sharing(made), 1)
        return made

    def _rules_key(self, facts: Facts) -> Hashable:
        """What the rules make of a node's personal sections counts, and not what is in those."""
        terms = list(self._terms)
        for rules in node_rules(facts).values():
            if isinstance(rules, tuple):
                terms += _personal_terms(rules)
        found = []
        for term, is_listed in terms:
            judgement = judge(term, facts[term.feature], is_listed)
            why = judgement.why if judgement.truth is Truth.UNKNOWN else ""
            found.append((judgement.truth, why, _digest(judgement.elements) if is_listed else b""))
        return tuple(found)


def _as_own(like: Planned, inputs: Inputs, health: Health) -> Planned:
    records = {name: text for name, text in like.plan.records.items() if name not in _OWN_RECORDS}
    records |= health_records(inputs.node, health)
    return Planned(
        like.desired._replace(inputs=inputs, health=health),
        like.plan._replace(node=inputs.node, records=records),
    )


def _personal_terms(rules: tuple[Rule, ...]) -> Iterator[_PersonalTerm]:
    for rule in rules:
        for term in rule.terms():
            if term.feature in PERSONAL:
                yield _PersonalTerm(term, rule.templated)


def _node_key(node: LabelledNode) -> bytes:
    labels = dict(node.labels)
    labels.pop(_HOSTNAME, None)
    records = {name: text for name, text in node.annotations.items() if _is_record(name)}
    conditions = (node.conditions, node.other_conditions)
    writers = (sorted(node.written_by_us), node.has_dra_clique)
    return _digest((labels, records, node.taints, node.capacity, conditions, writers))


def _is_record(annotation: str) -> bool:
    return annotation.startswith((OURS, NFD)) and annotation not in _OWN_RECORDS


def _facts_key(facts: Facts) -> bytes:
    return _digest([(name, _section_key(one)) for name, one in impersonal(facts).items()])


def _section_key(section: Section) -> object:
    if section is ABSENT:
        return None
    content = section.feature and (section.feature.fingerprint, section.feature.notes)
    return section.state, section.reason, section.pending, section.age, content


def _digest(value: object) -> bytes:
    return hashlib.sha256(msgspec.msgpack.encode(value)).digest()


def _can_be_shared(desired: Desired) -> bool:
    is_timed = desired.grace_deadline is not None or desired.owned.grace_deadline is not None
    # A condition that changes is dated.
    if is_timed or not desired.conditions.items() <= desired.node.conditions.items():
        return False
    for rule, outcome in desired.outcomes:
        if outcome is NOT_RENDERED or (
            outcome.is_problem and outcome.verdict is RuleResult.UNKNOWN
        ):
            return False
        if rule.is_malformed and not PERSONAL.isdisjoint(rule.reads):
            return False
    return PERSONAL.isdisjoint(desired.referenced)


def _for_sharing(made: Planned) -> _Shared:
    desired = made.desired
    also_had = {
        key: desired.node.value(key)
        for key in (*desired.outputs, *desired.owned.keys)
        if key.name == _HOSTNAME or (key.kind is Kind.ANNOTATION and not _is_record(key.name))
    }
    # Why such a rule did not match is said in the first node's own values.
    outcomes = [
        (rule, _NO_MATCH)
        if outcome.verdict is RuleResult.NO_MATCH and not PERSONAL.isdisjoint(rule.reads)
        else (rule, outcome)
        for rule, outcome in desired.outcomes
    ]
    return _Shared(Planned(desired._replace(outcomes=outcomes), made.plan), also_had)
