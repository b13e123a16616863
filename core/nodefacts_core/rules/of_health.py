"""Which rules depend on a node's health. A taint that such a rule gives must pass the gate."""

from collections.abc import Iterable

from nodefacts_core.facts.catalog import BACKREFERENCES, FAULTS, FEATURES, source_of
from nodefacts_core.kube.syntax import unprefixed
from nodefacts_core.rules.model import Rule, RuleTerm

# These are the faults and the evidence for them: whole features, and some elements of others.
_FEATURES = frozenset(
    {FAULTS, "gpu.state", "gpu.lost", *(name for name in FEATURES if source_of(name) == "health")}
)
_ELEMENTS = {"gpu.fabric": {"state", "status"}, "amd.card": {"ras_uncorrectable"}}


def ids_of_health_rules(rules: Iterable[Rule]) -> frozenset[str]:
    """Finds the rules that read health, or refer back to one that does."""
    # A rule can only refer to earlier ones, so one pass in their order finds every chain.
    found: list[Rule] = []
    for rule in rules:
        if any(map(_reads_health, rule.terms())) or any(_refers(rule, to) for to in found):
            found.append(rule)
    return frozenset(rule.id for rule in found)


def _reads_health(term: RuleTerm) -> bool:
    if term.feature in _FEATURES:
        return True
    return not _ELEMENTS.get(term.feature, set()).isdisjoint(term.expressions or ())


def _refers(rule: Rule, earlier: Rule) -> bool:
    """A term that names no element, and a template's output, may stand for any name."""
    gives = {unprefixed(name) for name in (*earlier.labels, *earlier.vars)}
    return any(
        earlier.templated or not term.expressions or gives & set(map(unprefixed, term.expressions))
        for term in rule.terms()
        if term.feature == BACKREFERENCES
    )
