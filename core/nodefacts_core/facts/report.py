"""An agent's report, as the master holds it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nodefacts_core.facts.jobs import Jobs
from nodefacts_core.facts.model import Facts, Section


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Content:
    """A parsed section. It lives for as long as some report refers to it."""

    section: Section
    size: int
    elements: int


class Report(NamedTuple):
    facts: Facts
    contents: Sequence[Content]
    # When the facts arrived, and when the agent last showed that it is alive, by the steady clock.
    received: float
    heard: float
    agent_version: str
    # It is None from an agent that does not say.
    jobs: Jobs | None = None

    @property
    def read_at(self) -> float:
        """A caller that sends one report and hangs up cannot be asked again, so its word stands."""
        return self.received if self.agent_version else math.inf

    def content_of(self, name: str) -> Content | None:
        feature = self.facts[name].feature
        return next((one for one in self.contents if one.section.feature is feature), None)
