"""Which of two agents reports for a node. The first stays for as long as it answers.

There is no socket and no clock here. The caller says what has happened and when, and carries
out the ruling.
"""

from dataclasses import dataclass
from enum import Enum, auto

from nodefacts_core.base.cache import Cache

# When a second agent dials, the first has this long to answer. Its answer then counts for a while.
CHALLENGE_SECONDS, _ANSWER_LIFE = 4, 15
# An agent that has a rival keeps its place for this long when its stream has reached its age.
_REDIAL_SECONDS = 8
_RIVAL_MEMORY = 30


class Ruling(Enum):
    ADMIT = auto()
    REFUSE = auto()
    # The first agent must show that it is alive, and the second waits for that.
    CHALLENGE = auto()


class StreamState(Enum):
    OPEN = auto()
    # The stream has reached its age, and is being closed.
    EXPIRING = auto()
    # It was closed for its age, so its agent is dialling again.
    EXPIRED = auto()
    ENDED = auto()


@dataclass(slots=True)
class Presence:
    """What one stream has shown of its agent."""

    # All streams of one process have the same. It is empty, and so unknown, if none was sent.
    instance: str
    state: StreamState = StreamState.OPEN
    heard_at: float | None = None
    # When the last challenge that it answered was made.
    proven_at: float | None = None

    def end(self) -> None:
        is_for_age = self.state is StreamState.EXPIRING
        self.state = StreamState.EXPIRED if is_for_age else StreamState.ENDED


@dataclass(slots=True)
class _Rivalry:
    winner: str
    refused_at: float
    # While the winner dials again, no other agent takes its place before this time.
    reserved_until: float = 0


class Rivalries:
    def __init__(self) -> None:
        self._by_node: Cache[_Rivalry] = Cache(20_000)

    def has_rival(self, node: str, now: float) -> bool:
        rivalry = self._by_node.get(node)
        return rivalry is not None and now - rivalry.refused_at < _RIVAL_MEMORY

    def dial(self, node: str, instance: str, first: Presence | None, now: float) -> Ruling:
        """Rules on an agent that dials. `first` is the agent that has the node's stream."""
        if first is None:
            rivalry = self._by_node.get(node)
            if rivalry is None or now > rivalry.reserved_until or rivalry.winner == instance:
                return Ruling.ADMIT
            rivalry.refused_at = now
            return Ruling.REFUSE
        # Two unknown instances may be two agents, so the first is challenged.
        if instance and instance == first.instance:
            return Ruling.ADMIT
        if first.proven_at is not None and now - first.proven_at < _ANSWER_LIFE:
            return self._keep(node, first, now)
        return Ruling.CHALLENGE

    def follow_up(self, node: str, first: Presence, asked_at: float, now: float) -> Ruling:
        """Rules on the waiting agent, by what `first` has done since it was challenged."""
        match first.state:
            case StreamState.OPEN | StreamState.EXPIRING:
                if first.heard_at is not None and first.heard_at >= asked_at:
                    first.proven_at = asked_at
                    return self._keep(node, first, now)
                return Ruling.CHALLENGE if now < asked_at + CHALLENGE_SECONDS else Ruling.ADMIT
            case StreamState.EXPIRED:
                return self._keep(node, first, now) if self.has_rival(node, now) else Ruling.ADMIT
            case StreamState.ENDED:
                return Ruling.ADMIT

    def expire(self, node: str, first: Presence, now: float) -> None:
        first.state = StreamState.EXPIRING
        if rivalry := self._by_node.get(node):
            rivalry.reserved_until = now + _REDIAL_SECONDS

    def _keep(self, node: str, first: Presence, now: float) -> Ruling:
        self._by_node.put(node, _Rivalry(first.instance, now), 1)
        return Ruling.REFUSE
