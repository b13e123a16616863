"""Which episodes leave the ledger. An open one never does."""

import math
from collections import Counter
from collections.abc import Iterable

from nodefacts_core.ledger.episode import Episode

# So many closed episodes are kept for one node, and in all.
MOST_FOR_A_NODE, MOST_IN_ALL = 100, 10_000


def expired(episodes: Iterable[Episode], now: float, retention: float) -> list[Episode]:
    """Past a limit, warnings go before failures, so a flapping port pushes out no card's past."""
    ended = sorted((one for one in episodes if not one.is_open), key=_worth, reverse=True)
    kept: Counter[str] = Counter()
    gone, total = [], 0
    for episode in ended:
        is_full = total >= MOST_IN_ALL or kept[episode.spec.node] >= MOST_FOR_A_NODE
        if is_full or now - _end(episode) >= retention:
            gone.append(episode)
        else:
            kept[episode.spec.node] += 1
            total += 1
    return gone


def next_expiry(episodes: Iterable[Episode], retention: float) -> float:
    return min((_end(one) for one in episodes if not one.is_open), default=math.inf) + retention


def _worth(episode: Episode) -> tuple[bool, float, str]:
    return episode.is_failure, _end(episode), episode.name


def _end(episode: Episode) -> float:
    return (episode.status.closed_at or episode.spec.opened_at).timestamp()
