"""The features that no agent sends, since the master makes them from the others."""

from collections.abc import Iterable

from nodefacts_core.base.cache import Cache
from nodefacts_core.facts.affinity import READS, affinity
from nodefacts_core.facts.catalog import AFFINITY, FAULTS
from nodefacts_core.facts.model import ABSENT, Facts, Section, ok, unknown
from nodefacts_core.facts.nodefeature import NodeFeature
from nodefacts_core.health.verdicts import Health
from nodefacts_core.node.desired import Desired
from nodefacts_core.planning.doubts import believed_facts
from nodefacts_core.planning.policy import Policy

_AFFINITIES: Cache[Section] = Cache(200)


def with_made_features(facts: Facts, health: Health) -> Facts:
    found = Facts(facts)
    found[FAULTS] = ok(health.assessment.feature)
    found[AFFINITY] = affinity_of(facts)
    return found


def affinity_of(facts: Facts) -> Section:
    key = facts.identity(READS)
    if (section := _AFFINITIES.get(key)) is None:
        if blind := next((facts[name] for name in READS if facts[name].blind), None):
            section = unknown(blind.reason, pending=True)
        else:
            section = ok(feature) if (feature := affinity(facts)) else ABSENT
        _AFFINITIES.put(key, section, 1)
    return section


def facts_for_rules(
    desired: Desired, report: Facts, policy: Policy, third_parties: Iterable[NodeFeature]
) -> Facts:
    """What the NodeFeatureRules have seen of a node, and so what a NodeFeatureGroup sees."""
    facts = believed_facts(report, policy, desired.owned)
    facts = with_made_features(facts, desired.health or Health())
    return policy.published_facts(facts, third_parties)
