"""One node, as the fleet's questions see it."""

from collections.abc import Mapping
from dataclasses import dataclass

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
