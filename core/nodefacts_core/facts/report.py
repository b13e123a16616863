"""An agent's report, as the master holds it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from nodefacts_core.facts.model import Facts, Section


@dataclass(frozen=True)
class Content:
    """A parsed section. It lives for as long as some report refers to it."""

    section: Section
    size: int
    elements: int


class Report(NamedTuple):
    facts: Facts
    contents: Mapping[str, Content]
    # When the facts arrived, and when the agent last showed that it is alive, by the steady clock.
    received: float
    heard: float
    agent_version: str
