"""One plan for like nodes. A relabel then costs one planning for each kind of node."""

import hashlib
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

import msgspec

from nodefacts_core.base.cache import Cache
from nodefacts_core.facts.catalog import SPECS
from nodefacts_core.facts.model import Facts, Feature, Section, SectionState
from nodefacts_core.node.desired import Desired
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import Kind, OutputKey
from nodefacts_core.node.ownership import HISTORY, NFD, OURS
from nodefacts_core.node.protection import Protection
from nodefacts_core.planning.plan import Plan
from nodefacts_core.planning.policy import Policy
from nodefacts_core.rules.custom_files import node_rules
from nodefacts_core.rules.engine import NOT_RENDERED, Outcome, Verdict
from nodefacts_core.rules.expressions import RuleError
from nodefacts_core.rules.model import Rule, RuleTerm
from nodefacts_core.rules.terms import Truth, judge

# No two nodes have the same of these, and only rules read what is in them.
_ONLY_FOR_RULES = frozenset(
    {"system.name", "network.virtual", "network.lldp", "gpu.identity", "amd.identity"}
)
# Of these the same holds for the attributes that the catalog calls `per_node`.
_PARTLY_FOR_RULES = frozenset({"network.infiniband", "system.dmiid"})
_PERSONAL = _ONLY_FOR_RULES | _PARTLY_FOR_RULES
_HOSTNAME = "kubernetes.io/hostname"
_MOST_KINDS = 256
_NO_MATCH = Outcome(Verdict.NO_MATCH)


class Planned(NamedTuple):
    wanted: Desired
    plan: Plan


@dataclass(frozen=True, slots=True)
class _Entry:
    planned: Planned
    # What the Node had under the keys that the plan bears on and the key leaves out.
    also_had: Mapping[OutputKey, str | None]


class _PersonalTerm(NamedTuple):
    term: RuleTerm
    is_listed: bool


class SharedPlans:
    """For one policy. The key holds all that planning can read, and so all that a rule can."""

    def __init__(self, policy: Policy, protection: Protection | None = None) -> None:
        self._policy, self._protection = policy, protection
        self.hits = 0
        self._terms = list(_personal_terms((*policy.config.custom_rules, *policy.rules)))
        self._entries: Cache[_Entry] = Cache(_MOST_KINDS)

    def is_for(self, policy: Policy, protection: Protection | None) -> bool:
        return policy is self._policy and protection == self._protection

    def plan(
        self, node: LabelledNode, facts: Facts, setting: Hashable, make: Callable[[], Planned]
    ) -> Planned:
        """`setting` is whatever else `make` depends on, but for the time. The result is a copy."""
        try:
            key = (_node_key(node), _facts_key(facts), self._rules_key(facts), setting)
        except RuleError:
            return make()  # The error's text names the node's own values.
        entry = self._entries.get(key)
        if entry and all(node.value(output) == had for output, had in entry.also_had.items()):
            self.hits += 1
            return _copy(entry.planned, node)
        made = make()
        if _can_be_shared(made.wanted):
            self._entries.put(key, _entry(made), 1)
        return made

    def _rules_key(self, facts: Facts) -> Hashable:
        """What the rules make of a node's own sections counts, and not what is in those."""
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


def _personal_terms(rules: tuple[Rule, ...]) -> Iterator[_PersonalTerm]:
    for rule in rules:
        for term in rule.terms():
            if term.feature in _PERSONAL:
                yield _PersonalTerm(term, rule.templated)


def _node_key(node: LabelledNode) -> bytes:
    labels = dict(node.labels)
    labels.pop(_HOSTNAME, None)
    records = {name: text for name, text in node.annotations.items() if _is_record(name)}
    conditions = (node.conditions, node.other_conditions)
    writers = (sorted(node.written_by_us), node.has_dra_clique)
    return _digest((labels, records, node.taints, node.capacity, conditions, writers))


def _is_record(annotation: str) -> bool:
    return annotation.startswith((OURS, NFD)) and annotation != HISTORY


def _facts_key(facts: Facts) -> bytes:
    return _digest([(name, _section_key(name, section)) for name, section in facts.items()])


def _section_key(name: str, section: Section) -> object:
    if section.state is SectionState.ABSENT:
        return None
    content: object = None
    if feature := section.feature:
        elements = _impersonal(name, feature) if name in _PERSONAL else feature.fingerprint
        content = (elements, feature.notes)
    return section.state, section.reason, section.pending, section.age, content


def _impersonal(name: str, feature: Feature) -> object:
    if name in _ONLY_FOR_RULES:
        return sorted(feature.unread), bool(feature.instances)
    parts = (feature.attributes or {}, *(feature.instances or ()))
    shared = [{k: v for k, v in part.items() if not _is_per_node(name, k)} for part in parts]
    return sorted(feature.unread), shared


@lru_cache(maxsize=256)
def _is_per_node(feature: str, attribute: str) -> bool:
    return any(fnmatchcase(attribute, glob) for glob in SPECS[feature].per_node)


def _digest(value: object) -> bytes:
    return hashlib.sha256(msgspec.msgpack.encode(value)).digest()


def _can_be_shared(wanted: Desired) -> bool:
    is_timed = wanted.grace_deadline is not None or wanted.owned.grace_deadline is not None
    # A condition that changes is dated.
    if is_timed or not wanted.conditions.items() <= wanted.node.conditions.items():
        return False
    for rule, outcome in wanted.outcomes:
        if outcome is NOT_RENDERED or (outcome.is_problem and outcome.verdict is Verdict.UNKNOWN):
            return False
        if rule.is_malformed and not _PERSONAL.isdisjoint(rule.reads):
            return False
    return _PERSONAL.isdisjoint(wanted.referenced)


def _entry(made: Planned) -> _Entry:
    wanted, node = made.wanted, made.wanted.node
    left_out = (
        (kind, name)
        for kind, name in (*wanted.outputs, *wanted.owned.keys)
        if name == _HOSTNAME or (kind is Kind.ANNOTATION and not _is_record(name))
    )
    kept = _copy(made, LabelledNode())
    # Why such a rule did not match is said in the first node's own values.
    kept.wanted.outcomes = [
        (rule, _NO_MATCH)
        if outcome.verdict is Verdict.NO_MATCH and not _PERSONAL.isdisjoint(rule.reads)
        else (rule, outcome)
        for rule, outcome in wanted.outcomes
    ]
    return _Entry(kept, {key: node.value(key) for key in left_out})


def _copy(planned: Planned, node: LabelledNode) -> Planned:
    """With its own copy of each part that the gate and the other reviews add to."""
    wanted = planned.wanted
    own = replace(
        wanted,
        node=node,
        outputs=dict(wanted.outputs),
        problems=list(wanted.problems),
        refused=dict(wanted.refused),
        deferred=dict(wanted.deferred),
        contested=list(wanted.contested),
        counted=dict(wanted.counted),
        conditions=dict(wanted.conditions),
    )
    return Planned(own, replace(planned.plan, node=node))
