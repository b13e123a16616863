"""The facts that no two nodes share and that only rules read, such as a name or a serial number."""

from fnmatch import fnmatchcase
from functools import lru_cache

from nodefacts_core.facts.catalog import SPECS
from nodefacts_core.facts.model import Facts, Feature, Instance, Section

PERSONAL = frozenset(name for name, spec in SPECS.items() if spec.only_for_rules)


def impersonal(facts: Facts) -> Facts:
    """What labelers are handed, and so what like nodes have in common."""
    found = Facts(facts)
    for name in PERSONAL:
        if feature := facts[name].feature:
            section, common = facts[name], _common(name, feature)
            found[name] = Section(section.state, common, section.reason, section.pending)
    return found


def _common(name: str, feature: Feature) -> Feature:
    def stripped(pairs: Instance) -> Instance:
        return {key: value for key, value in pairs.items() if not _is_personal(name, key)}

    attributes = feature.attributes and stripped(feature.attributes)
    # Of a feature that is personal throughout, all that is left is whether it lists anything.
    if "*" in SPECS[name].only_for_rules:
        instances = feature.instances and [{}]
    else:
        instances = feature.instances and [stripped(one) for one in feature.instances]
    return Feature(None, attributes, instances, feature.unread, feature.notes)


@lru_cache(maxsize=256)
def _is_personal(feature: str, attribute: str) -> bool:
    return any(fnmatchcase(attribute, glob) for glob in SPECS[feature].only_for_rules)
