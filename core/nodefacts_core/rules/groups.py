"""NodeFeatureGroup: the nodes that some rule of a list matches."""

from collections.abc import Iterable, Sequence

from nodefacts_core.facts.model import Facts
from nodefacts_core.rules.engine import Backreferences, Engine, Outcome, RuleResult
from nodefacts_core.rules.model import Rule


def is_member(rules: Iterable[Rule], facts: Facts, engine: Engine) -> bool | None:
    return membership(list(engine.run(rules, facts, Backreferences())))


def membership(outcomes: Sequence[tuple[Rule, Outcome]]) -> bool | None:
    """Unknown facts or a broken rule give None, so that the node stays where it is."""
    if any(outcome.verdict is RuleResult.MATCHED for _, outcome in outcomes):
        return True
    if all(outcome.verdict is RuleResult.NO_MATCH for _, outcome in outcomes):
        return None if any(rule.is_malformed for rule, _ in outcomes) else False
    return None
