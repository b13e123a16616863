"""One node, as the fleet's questions see it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from nodefacts_core.facts.model import Facts
from nodefacts_core.health.verdicts import Health


@dataclass(frozen=True, slots=True)
class Member:
    name: str
    labels: Mapping[str, str]
    # None if its agent has not reported.
    facts: Facts | None
    health: Health | None = None
    is_connected: bool = True
    # Nobody has looked at it for `health.silence`.
    is_silent: bool = False
    annotations: Mapping[str, str] = field(default_factory=dict)


def rack_label(labels: Mapping[str, str]) -> str:
    """Kubernetes has no label for a rack, so each site has one of its own with that name."""
    return next((labels[key] for key in labels if key == "rack" or key.endswith("/rack")), "")
