"""Which of two agents reports for a node. The first stays for as long as it answers.

There is no socket and no clock here. The caller says what has happened and when, and carries
out the ruling.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from nodefacts_core.base.cache import Cache

# When a second agent dials, the first has this long to answer. Its answer then counts for a while.
CHALLENGE_SECONDS, _ANSWER_LIFE = 4, 15
# An agent keeps its place for this long when its stream has reached its age, since it is about to
# dial again.
_REDIAL_SECONDS = 8
_RIVAL_MEMORY = 30
_MOST_NODES = 20_000


class Ruling(Enum):
    ADMIT = auto()
    REFUSE = auto()
    # The agent that has the stream must be asked for a sign of life, and the claim waits for it.
    CHALLENGE = auto()
    # It is not known yet whether the first agent is alive.
    WAIT = auto()


@dataclass(slots=True)
class Presence:
    """What one stream has shown of its agent."""

    # All streams of one process have the same. It is empty, and so unknown, if none was sent.
    instance: str
    heard_at: float | None = None
    # When the last challenge that it answered was made.
    proven_at: float | None = None


@dataclass(slots=True)
class Claim:
    """An agent that has dialled, and has been neither admitted nor refused."""

    node: str
    instance: str
    challenged: Presence | None = None
    challenged_at: float = 0
    # The seconds for which the master has stalled during the claim. They do not count against the
    # first agent, whose answer may lie unread.
    stalled: float = 0


class _Reservation(NamedTuple):
    instance: str
    until: float


class Rivalries:
    def __init__(self) -> None:
        self._refused_at: Cache[float] = Cache(_MOST_NODES)
        self._reservations: Cache[_Reservation] = Cache(_MOST_NODES)

    def has_rival(self, node: str, now: float) -> bool:
        refused_at = self._refused_at.get(node)
        return refused_at is not None and now - refused_at < _RIVAL_MEMORY

    def expire(self, node: str, holder: Presence, now: float) -> None:
        """The holder's stream has reached its age, and is being closed."""
        self._reservations.put(node, _Reservation(holder.instance, now + _REDIAL_SECONDS), 1)

    def rule(self, claim: Claim, holder: Presence | None, now: float) -> Ruling:
        """Rules on a claim. `holder` is the agent that has the node's stream at this moment."""
        ruling = _against_holder(claim, holder, now) if holder else self._with_no_holder(claim, now)
        if ruling is Ruling.ADMIT:
            self._reservations.pop(claim.node)
        elif ruling is Ruling.REFUSE:
            self._refused_at.put(claim.node, now, 1)
        return ruling

    def _with_no_holder(self, claim: Claim, now: float) -> Ruling:
        reserved = self._reservations.get(claim.node)
        if reserved is None or reserved.instance == claim.instance:
            return Ruling.ADMIT
        if now > reserved.until + claim.stalled:
            return Ruling.ADMIT
        # A newcomer waits, since it may be the successor of an agent that will not dial again.
        return Ruling.REFUSE if self.has_rival(claim.node, now) else Ruling.WAIT


def _against_holder(claim: Claim, holder: Presence, now: float) -> Ruling:
    # Two unknown instances may be two agents, so the holder is challenged.
    if claim.instance and claim.instance == holder.instance:
        return Ruling.ADMIT
    if holder.proven_at is not None and now - holder.proven_at < _ANSWER_LIFE:
        return Ruling.REFUSE
    # A stream that began while the claim waited gets a challenge of its own, with its full time.
    if claim.challenged is not holder:
        claim.challenged, claim.challenged_at = holder, now
        return Ruling.CHALLENGE
    if holder.heard_at is not None and holder.heard_at >= claim.challenged_at:
        holder.proven_at = claim.challenged_at
        return Ruling.REFUSE
    deadline = claim.challenged_at + CHALLENGE_SECONDS + claim.stalled
    return Ruling.WAIT if now < deadline else Ruling.ADMIT
