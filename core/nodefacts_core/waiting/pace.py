"""When the master may list the cluster's workloads, which costs the API server much."""

import math
from enum import Enum, auto

from nodefacts_core.base.budgets import Budgets

# While labels keep changing, the pause between two lists grows from the first to the longest.
FIRST_PAUSE, GROWTH, LONGEST_PAUSE = 5.0, 4, 600.0
# A likely stranding does not wait for the pause, so many times at once and then once a minute.
BURST, PER_SECOND = 4, 1 / 60


class Suspicion(Enum):
    # Other nodes still have the values, and no workload of the last list is stranded.
    SLIGHT = auto()
    STRONG = auto()


class Pace:
    def __init__(self) -> None:
        self._listed_at = self._changed_at = -math.inf
        self._pause = 0.0
        self._early = Budgets(BURST, PER_SECOND)

    def changed(self, now: float) -> None:
        """A change after a long quiet is the start of a new rollout."""
        if now - self._changed_at > LONGEST_PAUSE:
            self._pause = 0
        self._changed_at = now

    def take(self, now: float, suspicion: Suspicion) -> bool:
        """Says whether to list now. If so, that list is counted."""
        if now >= self._listed_at + self._pause:
            self._pause = min(max(self._pause * GROWTH, FIRST_PAUSE), LONGEST_PAUSE)
        elif not (suspicion is Suspicion.STRONG and self._early.take("lists", now)):
            return False
        self._listed_at = now
        return True
