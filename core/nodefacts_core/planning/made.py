"""The features that no agent sends, since the master makes them from the others."""

from nodefacts_core.facts.affinity import affinity_of
from nodefacts_core.facts.catalog import AFFINITY, FAULTS
from nodefacts_core.facts.model import Facts, Section, ok
from nodefacts_core.health.verdicts import Health
from nodefacts_core.planning.desired import Desired
from nodefacts_core.planning.doubts import believed_facts


def made_features(facts: Facts, health: Health) -> dict[str, Section]:
    return {FAULTS: ok(health.assessment.feature), AFFINITY: affinity_of(facts)}


def facts_for_rules(desired: Desired) -> Facts:
    """What the NodeFeatureRules have seen of a node, and so what a NodeFeatureGroup sees.

    It is made on demand, since it differs on the nodes that share one desired state.
    """
    inputs = desired.inputs
    facts = believed_facts(inputs.facts, inputs.policy, desired.owned)
    facts = Facts(facts | made_features(facts, desired.health))
    return inputs.policy.published_facts(facts, inputs.third_parties)
