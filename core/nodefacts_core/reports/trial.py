"""Rule files that a person tries on one machine: its groups, and which rules cannot be used."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from nodefacts_core.base.errors import Problem
from nodefacts_core.facts.model import Facts
from nodefacts_core.node.desired import Desired
from nodefacts_core.planning.lint import add_mistakes, failing, mistakes
from nodefacts_core.planning.policy import Policy
from nodefacts_core.reports.labels import GroupLine, LabelsView, labels_view
from nodefacts_core.rules.engine import Backreferences, Engine, Outcome, Verdict
from nodefacts_core.rules.groups import membership
from nodefacts_core.rules.manifests import RuleFiles
from nodefacts_core.rules.model import Rule

# Each group's rules, with how they have fared.
GroupOutcomes = dict[str, list[tuple[Rule, Outcome]]]


class Trial(NamedTuple):
    # The rules of the files that were given, those of the configuration among them.
    rules: Sequence[Rule]
    wanted: Desired
    groups: GroupOutcomes


def run_groups(files: RuleFiles, facts: Facts, engine: Engine) -> GroupOutcomes:
    return {
        name: list(engine.run(rules, facts, Backreferences()))
        for name, rules in sorted(files.groups.items())
    }


def trial_view(
    trial: Trial, policy: Policy, published: Collection[str], explain: bool
) -> LabelsView:
    """`published` names the features that third parties add."""
    wanted = trial.wanted
    of_groups = [pair for outcomes in trial.groups.values() for pair in outcomes]
    wanted.outcomes += of_groups
    for rule, outcome in of_groups:
        if outcome.verdict is Verdict.FAILED or outcome.is_problem:
            wanted.problems.append(Problem(f"rule {rule.id}", outcome.why))
    unusable = failing(trial.rules, wanted)
    unusable.update(rule.id for rule in trial.rules if mistakes(rule, policy.config, published))
    add_mistakes(wanted, policy, published, [rule for rule, _ in of_groups])
    view = labels_view(wanted, explain)
    if trial.groups:
        view["groups"] = [
            GroupLine(group=name, member=membership(outcomes))
            for name, outcomes in trial.groups.items()
        ]
    view["unusableRules"] = sorted(unusable)
    return view
