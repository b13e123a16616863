"""When an agent dials again. That depends on how its last try ended, and on what it has to say.

There is no socket and no clock here.
"""

import random
from enum import Enum, auto
from typing import NamedTuple

from nodefacts_core.facts.urgency import Urgency

FIRST_RETRY, LAST_RETRY = 0.1, 5.0
# Changed health is never put off for longer while no master can be reached.
LAST_RETRY_FOR_HEALTH = 0.5
# A Service picks a replica at random, so a try at the wrong one is worth so many quick ones.
QUICK_TRIES = 20


class Ending(Enum):
    # The stream has reached its age.
    EXPIRED = auto()
    ANOTHER_LEADS = auto()
    # A replica has answered, and knows of no leader.
    NO_LEADER = auto()
    # The replica is gone, starting or stopping. The Service may still have a better one.
    UNAVAILABLE = auto()
    # A master has turned this very agent away, so hurrying would not help.
    REFUSED = auto()


class Pauses(NamedTuple):
    """The seconds until the next try. The urgency may rise during the pause."""

    quiet: float
    facts: float
    health: float

    def of(self, urgency: Urgency) -> float:
        return {Urgency.QUIET: self.quiet, Urgency.HEALTH: self.health}.get(urgency, self.facts)


class Redial:
    def __init__(self, rng: random.Random) -> None:
        # The last master has set it. Quiet agents share it out, so that they do not come as a herd.
        self.period = 0.0
        self._rng, self._place_in_period = rng, rng.random()
        self._back_off, self._quick_tries = FIRST_RETRY, QUICK_TRIES

    @property
    def has_quick_tries(self) -> bool:
        return self._quick_tries > 0

    def after_stream(self, ending: Ending, lasted: float, now: float) -> Pauses:
        """A master had accepted a report on that stream."""
        self._quick_tries = QUICK_TRIES
        if lasted > LAST_RETRY:
            self._back_off = FIRST_RETRY
        return self._backing_off(ending, now)

    def after_failure(self, ending: Ending, has_untried_address: bool, now: float) -> Pauses:
        # One replica that is down is no reason to keep another waiting.
        if has_untried_address:
            return Pauses(0, 0, 0)
        if ending is Ending.ANOTHER_LEADS and self._quick_tries:
            self._quick_tries -= 1
            pause = self._rng.uniform(0, 3 * FIRST_RETRY)
            return Pauses(pause, pause, pause / 3)
        pauses = self._backing_off(ending, now)
        # A quiet agent that gave up at once would have to wait for a whole period.
        if ending is Ending.UNAVAILABLE and self._quick_tries and self.period > LAST_RETRY:
            self._quick_tries -= 1
            return pauses._replace(quiet=self._rng.uniform(0, 3 * FIRST_RETRY))
        return pauses

    def waited(self, seconds: float) -> None:
        """A long wait for its turn must not be lost to one try at the wrong replica."""
        if seconds > LAST_RETRY + 1:
            self._quick_tries = QUICK_TRIES

    def _backing_off(self, ending: Ending, now: float) -> Pauses:
        pause = self._rng.uniform(self._back_off / 2, self._back_off)
        self._back_off = min(self._back_off * 2, LAST_RETRY)
        shortened = min(pause, self._rng.uniform(0.5, 1) * LAST_RETRY_FOR_HEALTH)
        return Pauses(
            quiet=pause if ending is Ending.EXPIRED else pause + self._until_turn(now + pause),
            facts=pause,
            health=pause if ending is Ending.REFUSED else shortened,
        )

    def _until_turn(self, now: float) -> float:
        return (self._place_in_period * self.period - now) % self.period if self.period else 0
