"""NodeFeatureGroup: the nodes that some rule of a list matches."""

from collections.abc import Iterable

from nodefacts_core.facts import Facts
from nodefacts_core.rules.engine import Backreferences, Engine, Verdict
from nodefacts_core.rules.model import Rule


def is_member(rules: Iterable[Rule], facts: Facts, engine: Engine) -> bool | None:
    """None when that hangs on unknown facts, so the node stays where it is."""
    verdicts = {outcome.verdict for _, outcome in engine.run(rules, facts, Backreferences())}
    if Verdict.MATCHED in verdicts:
        return True
    return None if Verdict.UNKNOWN in verdicts else False
