"""The outputs of rules: those in the worker's style, and NodeFeatureRules."""

from collections.abc import Sequence

from nodefacts_core.base.errors import Problem
from nodefacts_core.facts.catalog import BACKREFERENCES
from nodefacts_core.facts.model import MORE, Facts
from nodefacts_core.node.outputs import Output, OutputKey, rule_producer, static_outputs
from nodefacts_core.planning.draft import Draft
from nodefacts_core.planning.filters import is_illegal
from nodefacts_core.planning.policy import RDMA_RULES
from nodefacts_core.planning.producers.requests import add_from_node
from nodefacts_core.rules.custom_files import node_rules
from nodefacts_core.rules.engine import Backreferences, Outcome, RuleResult, has_error
from nodefacts_core.rules.model import CUSTOM_D, Rule


def worker_rule_labels(draft: Draft) -> None:
    """Run the built-in RDMA rules, sources.custom, and the node's custom.d."""
    facts, policy = draft.facts, draft.inputs.policy
    if "custom" not in policy.labelled:
        return
    run = _Run(draft, facts, is_worker=True)
    run.add((*RDMA_RULES, *policy.config.custom_rules))
    files = node_rules(facts)
    for path in sorted({*files, *facts.unread("custom.file")}, key=lambda path: path.split("/")):
        parsed = files.get(path, "")
        if isinstance(parsed, tuple):
            run.add(parsed)
            continue
        if parsed:
            draft.problems.append(Problem(CUSTOM_D, parsed))
        # A file that cannot be used keeps what its last good version gave.
        owner = CUSTOM_D if path == MORE else f"{CUSTOM_D}/{path}"
        for key, producer in draft.owned.producers.items():
            if str(producer).startswith(f"{owner}/"):
                draft.keep(key, f"{owner} could not be read")
                run.matched.doubt_everything()


def rule_object_outputs(draft: Draft) -> None:
    published = draft.published
    run = _Run(draft, published, is_worker=False)
    run.add(draft.inputs.policy.rules)
    published[BACKREFERENCES] = run.matched.section(published[BACKREFERENCES])


def is_undecided(rule: Rule, outcome: Outcome) -> bool:
    """Such a rule says nothing about the node, so what it gave before stays."""
    return outcome.verdict is RuleResult.UNKNOWN or has_error(rule, outcome)


class _Run:
    """Rules that share one `rule.matched`."""

    def __init__(self, draft: Draft, facts: Facts, *, is_worker: bool) -> None:
        self._draft, self._engine = draft, draft.inputs.engine
        self._facts, self._is_worker = facts, is_worker
        self.matched = Backreferences(doubts_failures=bool(self._draft.owned.keys))

    def add(self, rules: Sequence[Rule]) -> None:
        draft, undecided = self._draft, []
        for rule, outcome in self._engine.run(rules, self._facts, self.matched):
            draft.outcomes.append((rule, outcome))
            if outcome.verdict is RuleResult.MATCHED:
                self._add_matched(rule, outcome)
            elif is_undecided(rule, outcome):
                draft.keep_all_from(rule_producer(rule.id), f"rule {rule.id}: {outcome.why}")
                undecided.append((rule, outcome))
            if outcome.verdict is RuleResult.FAILED or outcome.is_problem:
                draft.problems.append(Problem(f"rule {rule.id}", outcome.why))
        # An undecided rule also keeps the keys that it lists, since the Node may record them under
        # another rule: one that gave them too, or this one before it was renamed.
        for rule, outcome in undecided:
            keys = list(static_outputs(rule))
            if rule.defect:
                keys += self._orphans(rule.owner, rules)
            for key in keys:
                if key not in draft.outputs:
                    draft.keep(key, f"rule {rule.id}: {outcome.why}")

    def _add_matched(self, rule: Rule, outcome: Outcome) -> None:
        draft, producer, because = self._draft, rule_producer(rule.id), f"rule {rule.id}"
        outputs = static_outputs(rule, outcome.labels)
        if not self._is_worker and not rule.labels_template and any(map(is_illegal, outputs)):
            # The illegal key may be a mistyped edit of any that the rule gave before. With a
            # template that is not so, since facts take its keys away too.
            draft.keep_all_from(producer, f"{because} has an illegal output")
        for key, value in outputs.items():
            if self._is_worker:
                add_from_node(draft, key, Output(value, because, producer))
            else:
                draft.outputs[key] = Output(value, because, producer)

    def _orphans(self, owner: str, rules: Sequence[Rule]) -> list[OutputKey]:
        """The keys from rules that this object no longer has."""
        present = {rule.id for rule in rules}
        return [
            key
            for key, producer in self._draft.owned.producers.items()
            if str(producer).startswith(f"{owner}/") and producer.id not in present
        ]
