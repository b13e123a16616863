"""The pace at which quiet agents come back to a new leader, and the time that this takes."""

from typing import NamedTuple

# An agent costs the master about a third of this, which leaves it free for those with news.
_SECONDS_FOR_EACH_NODE = 0.01
# An agent holds its master to this too.
LONGEST_PERIOD = 300
# A pod has 30 s to shut down.
_LONGEST_DRAIN = 20


class Pace(NamedTuple):
    nodes: int

    @property
    def period(self) -> float:
        """Each quiet agent dials once in so many seconds."""
        return min(self.nodes * _SECONDS_FOR_EACH_NODE, LONGEST_PERIOD)

    @property
    def drain(self) -> float:
        """A leader that stops spreads the ends of its quiet streams over so many seconds."""
        return min(self.period / 5, _LONGEST_DRAIN)

    @property
    def allowance(self) -> float:
        """An agent that is well may stay away from a new leader for so many seconds."""
        return self.drain + self.period
