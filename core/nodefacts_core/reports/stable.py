"""The labels that every node of a pool shares, for an autoscaler's node template."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from nodefacts_core.facts.catalog import SPECS
from nodefacts_core.facts.model import Facts, Feature, ok
from nodefacts_core.labelers.health import HEALTH_LABELS
from nodefacts_core.node.outputs import label_key
from nodefacts_core.planning.desired import Desired


def sibling_of(facts: Facts) -> Facts:
    """The facts of another machine of the same class."""
    sibling = Facts(facts)
    for spec in SPECS.values():
        if spec.per_node and (feature := facts[spec.name].feature):
            sibling[spec.name] = ok(_altered(feature, spec.per_node))
    return sibling


def _altered(feature: Feature, globs: Sequence[str]) -> Feature:
    def alter(pairs: Mapping[str, str]) -> dict[str, str]:
        differing = (name for name in pairs if any(fnmatchcase(name, glob) for glob in globs))
        return {**pairs, **{name: f"x{pairs[name]}"[:40] for name in differing}}

    if feature.attributes is not None:
        feature = replace(feature, attributes=alter(feature.attributes))
    if feature.instances is not None:
        feature = replace(feature, instances=[alter(one) for one in feature.instances])
    return feature


def shared_with(desired: Desired, sibling: Desired) -> Desired:
    """Drop the node's health, and all that the sibling machine does not get too."""
    theirs = {key: output.value for key, output in sibling.outputs.items()}
    outputs = {
        key: output
        for key, output in desired.outputs.items()
        if theirs.get(key) == output.value and key not in map(label_key, HEALTH_LABELS)
    }
    return desired._replace(outputs=outputs)
