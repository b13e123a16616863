"""Trying files on one machine: its groups, the rules that cannot be used, and its stable labels."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from nodefacts_core.base.errors import Problem
from nodefacts_core.facts.catalog import SPECS, FeatureSpec
from nodefacts_core.facts.model import Facts, Feature, ok
from nodefacts_core.health.label_names import HEALTH_LABELS
from nodefacts_core.node.outputs import label_key
from nodefacts_core.planning.derive import facts_for_rules
from nodefacts_core.planning.desired import Desired
from nodefacts_core.reports.labels import GroupLine, LabelsView, labels_view
from nodefacts_core.reports.lint import failing, mistakes, with_mistakes
from nodefacts_core.rules.engine import Backreferences, Outcome, RuleResult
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
        if outcome.verdict is RuleResult.FAILED or outcome.is_problem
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


def sibling_of(facts: Facts) -> Facts:
    """The facts of another machine of the same kind, with other versions of its software."""
    sibling = Facts(facts)
    for spec in SPECS.values():
        if (spec.per_node or spec.versions) and (feature := facts[spec.name].feature):
            sibling[spec.name] = ok(_altered(feature, spec))
    return sibling


def _altered(feature: Feature, spec: FeatureSpec) -> Feature:
    def alter(pairs: Mapping[str, str]) -> dict[str, str]:
        differing = (name for name in pairs if _is_among(name, (*spec.per_node, *spec.versions)))
        return {**pairs, **{name: f"x{pairs[name]}"[:40] for name in differing}}

    if feature.attributes is not None:
        # A version is made unreadable, so that even a rule that only excludes one gives no label.
        # A device's is merely changed, or no template could list the devices.
        versions = {name for name in feature.attributes if _is_among(name, spec.versions)}
        known = {name: text for name, text in feature.attributes.items() if name not in versions}
        feature = replace(feature, attributes=alter(known), unread=feature.unread | versions)
    if feature.instances is not None:
        feature = replace(feature, instances=[alter(one) for one in feature.instances])
    return feature


def _is_among(name: str, globs: Sequence[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)


def shared_with(desired: Desired, sibling: Desired) -> Desired:
    """Drop the node's health, and all that the sibling machine does not get too."""
    # A key that is only kept from this Node would not be on a new one.
    theirs = {key: output.value for key, output in sibling.outputs.items() if not output.is_kept}
    outputs = {
        key: output
        for key, output in desired.outputs.items()
        if theirs.get(key) == output.value and key not in map(label_key, HEALTH_LABELS)
    }
    return desired._replace(outputs=outputs)
