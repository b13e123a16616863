"""How soon a node's facts must reach its Node. The agent and the master judge that alike."""

from enum import IntEnum

from nodefacts_core.facts.model import Facts

# A fault, or its repair, shows in one of these sections.
_OF_HEALTH = (
    *("health.log", "health.boot", "health.pci", "health.port"),
    *("gpu.pci", "gpu.device", "gpu.state", "gpu.lost", "gpu.fabric", "gpu.identity"),
    *("accelerator.device", "amd.card", "amd.identity"),
)


class Urgency(IntEnum):
    """What is not on the Node yet. The numbers are those of the wire."""

    # The agent is too old to say.
    UNSAID = 0
    QUIET = 1
    FACTS = 2
    HEALTH = 3


def changes_health(before: Facts | None, after: Facts) -> bool:
    """A first reading counts only for its error lines, or every agent that starts would hurry."""
    if before is None:
        return bool(after.instances("health.log"))
    return any(
        before[name] != after[name] and not (_is_unread(before, name) or _is_unread(after, name))
        for name in _OF_HEALTH
    )


def _is_unread(facts: Facts, name: str) -> bool:
    return facts[name].is_awaited and facts[name].blind
