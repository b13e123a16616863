"""The outputs of rules: those in the worker's style, and NodeFeatureRules."""

from collections.abc import Sequence

from nodefacts_core.base.errors import Problem
from nodefacts_core.facts.catalog import BACKREFERENCES
from nodefacts_core.facts.model import MORE, Facts
from nodefacts_core.node.outputs import Output, OutputKey, static_outputs
from nodefacts_core.planning.filters import syntax_refusal
from nodefacts_core.planning.policy import RDMA_RULES
from nodefacts_core.planning.producers.base import Production
from nodefacts_core.planning.producers.requests import add_from_node
from nodefacts_core.rules.custom_files import node_rules
from nodefacts_core.rules.engine import Backreferences, Outcome, Verdict, has_error
from nodefacts_core.rules.model import CUSTOM_D, Rule


def worker_rule_labels(production: Production) -> None:
    """From the built-in RDMA rules, sources.custom, and the node's custom.d."""
    desired, facts, policy = production.desired, production.facts, production.policy
    if "custom" not in policy.labelled:
        return
    run = _Run(production, facts, is_worker=True)
    run.add((*RDMA_RULES, *policy.config.custom_rules))
    files = node_rules(facts)
    for path in sorted({*files, *facts.unread("custom.file")}, key=lambda path: path.split("/")):
        parsed = files.get(path, "")
        if isinstance(parsed, tuple):
            run.add(parsed)
            continue
        if parsed:
            desired.problems.append(Problem(CUSTOM_D, parsed))
        # A file that cannot be used keeps what its last good version gave.
        owner = CUSTOM_D if path == MORE else f"{CUSTOM_D}/{path}"
        for key, maker in desired.owned.makers.items():
            if maker.startswith(f"{owner}/"):
                desired.keep(key, f"{owner} could not be read")
                run.matched.doubt_everything()


def rule_object_outputs(production: Production) -> None:
    published = production.published
    run = _Run(production, published, is_worker=False)
    run.add(production.policy.rules)
    published[BACKREFERENCES] = run.matched.section(published[BACKREFERENCES])


def is_undecided(rule: Rule, outcome: Outcome) -> bool:
    """Such a rule says nothing about the node, so what it gave before stays."""
    return outcome.verdict is Verdict.UNKNOWN or has_error(rule, outcome)


class _Run:
    """Rules that share one `rule.matched`."""

    def __init__(self, production: Production, facts: Facts, *, is_worker: bool) -> None:
        self._desired, self._engine = production.desired, production.engine
        self._facts, self._is_worker = facts, is_worker
        self.matched = Backreferences(doubts_failures=bool(self._desired.owned.keys))

    def add(self, rules: Sequence[Rule]) -> None:
        desired, undecided = self._desired, []
        for rule, outcome in self._engine.run(rules, self._facts, self.matched):
            desired.outcomes.append((rule, outcome))
            if outcome.verdict is Verdict.MATCHED:
                self._add_matched(rule, outcome)
            elif is_undecided(rule, outcome):
                desired.keep_all_from(rule.id, f"rule {rule.id}: {outcome.why}")
                undecided.append((rule, outcome))
            if outcome.verdict is Verdict.FAILED or outcome.is_problem:
                desired.problems.append(Problem(f"rule {rule.id}", outcome.why))
        # An undecided rule also keeps the keys that it lists, since the Node may record them under
        # another rule: one that gave them too, or this one before it was renamed.
        for rule, outcome in undecided:
            keys = [(kind, name) for kind, name, _ in static_outputs(rule)]
            if rule.defect:
                keys += self._orphans(rule.owner, rules)
            for key in keys:
                if key not in desired.outputs:
                    desired.keep(key, f"rule {rule.id}: {outcome.why}")

    def _add_matched(self, rule: Rule, outcome: Outcome) -> None:
        desired, because = self._desired, f"rule {rule.id}"
        if not self._is_worker and not rule.labels_template and _has_illegal_key(rule):
            # The illegal key may be a mistyped edit of any that the rule gave before. With a
            # template that is not so, since facts take its keys away too.
            desired.keep_all_from(rule.id, f"{because} has an illegal output")
        for kind, name, value in static_outputs(rule, outcome.labels):
            if self._is_worker:
                add_from_node(desired, name, Output(value, because, rule.id))
            else:
                desired.outputs[kind, name] = Output(value, because, rule.id)

    def _orphans(self, owner: str, rules: Sequence[Rule]) -> list[OutputKey]:
        """The keys from rules that this object no longer has."""
        present, makers = {rule.id for rule in rules}, self._desired.owned.makers
        return [
            k
            for k, maker in makers.items()
            if maker.startswith(f"{owner}/") and maker not in present
        ]


def _has_illegal_key(rule: Rule) -> bool:
    return any(syntax_refusal(kind, name, "1") for kind, name, _ in static_outputs(rule))
