"""The features that no agent sends, since the master makes them from the others."""

from nodefacts_core.base.cache import Cache
from nodefacts_core.facts.affinity import READS, affinity
from nodefacts_core.facts.catalog import AFFINITY, FAULTS
from nodefacts_core.facts.model import ABSENT, Facts, Section, ok, unknown
from nodefacts_core.health.verdicts import Health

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
