"""Rule files that a person tries on one machine: its groups, and which rules cannot be used."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from nodefacts_core.base.errors import Problem
from nodefacts_core.planning.desired import Desired
from nodefacts_core.planning.made import facts_for_rules
from nodefacts_core.reports.labels import GroupLine, LabelsView, labels_view
from nodefacts_core.reports.lint import failing, mistakes, with_mistakes
from nodefacts_core.rules.engine import Backreferences, Outcome, Verdict
from nodefacts_core.rules.groups import membership
from nodefacts_core.rules.manifests import RuleFiles
from nodefacts_core.rules.model import Rule

# Each group's rules, with how they have fared.
GroupOutcomes = dict[str, list[tuple[Rule, Outcome]]]


class Trial(NamedTuple):
    # The rules of the files that were given, those of the configuration among them.
    rules: Sequence[Rule]
    desired: Desired
    groups: GroupOutcomes


def run_groups(files: RuleFiles, desired: Desired) -> GroupOutcomes:
    facts, engine = facts_for_rules(desired), desired.inputs.engine
    return {
        name: list(engine.run(rules, facts, Backreferences()))
        for name, rules in sorted(files.groups.items())
    }


def trial_view(trial: Trial, published: Collection[str], explain: bool) -> LabelsView:
    """`published` names the features that third parties add."""
    of_groups = [pair for outcomes in trial.groups.values() for pair in outcomes]
    problems = [
        Problem(f"rule {rule.id}", outcome.why)
        for rule, outcome in of_groups
        if outcome.verdict is Verdict.FAILED or outcome.is_problem
    ]
    desired = trial.desired._replace(
        outcomes=(*trial.desired.outcomes, *of_groups),
        problems=(*trial.desired.problems, *problems),
    )
    config, unusable = desired.inputs.policy.config, failing(trial.rules, desired)
    unusable.update(rule.id for rule in trial.rules if mistakes(rule, config, published))
    view = labels_view(with_mistakes(desired, published, [rule for rule, _ in of_groups]), explain)
    if trial.groups:
        view["groups"] = [
            GroupLine(group=name, member=membership(outcomes))
            for name, outcomes in trial.groups.items()
        ]
    view["unusableRules"] = sorted(unusable)
    return view
