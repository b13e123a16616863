"""How long evidence must last, and whether it has.

A wait begins at a time that the Node records, so no restart begins it again or ends it.
"""

import math
from dataclasses import dataclass, field
from enum import StrEnum

# NVLinks, the fabric and ports train for this long after a boot, a driver's start or a reset.
TRAINING_SECONDS = 600
# A switch that restarts, or a subnet manager that fails over, is back sooner than this.
_PORT_SECONDS = 240
_LONGEST_POLL = 60


class Wait(StrEnum):
    NONE = "none"
    # The reading of one poll later must agree, and for a slowdown also that of two polls later.
    POLL = "poll"
    SLOWDOWN = "slowdown"
    # It is `brake.confirm`.
    CONFIRM = "confirm"
    PORT = "port"
    TRAINING = "training"


def lengths(poll_interval: float, confirm: float) -> dict[Wait, float]:
    poll = min(poll_interval or _LONGEST_POLL, _LONGEST_POLL)
    return {
        Wait.NONE: 0,
        Wait.POLL: poll,
        Wait.SLOWDOWN: 2 * poll,
        Wait.CONFIRM: confirm,
        Wait.PORT: _PORT_SECONDS,
        Wait.TRAINING: TRAINING_SECONDS,
    }


# A command that reads once has no later reading to wait for. But one hot moment is no fault.
NO_WAITS: dict[Wait, float] = {**dict.fromkeys(Wait, 0), Wait.SLOWDOWN: math.inf}


@dataclass(slots=True)
class Timers:
    """The waits of one judgement. All times are the API server's, in Unix seconds."""

    now: int
    # When the facts were read. Time alone ends no wait, or a dead agent could confirm a fault.
    read_at: float
    lengths: dict[Wait, float]
    # When each wait that is still running will end.
    running: list[float] = field(default_factory=list)

    def has_lasted(self, since: int, seconds: float) -> bool:
        if seconds <= 0 or self.read_at >= since + seconds:
            return True
        self.running.append(since + seconds)
        return False

    def is_over(self, wait: Wait, since: int) -> bool:
        return self.has_lasted(since, self.lengths[wait])

    def longer(self, one: Wait, other: Wait) -> Wait:
        return max(one, other, key=self.lengths.__getitem__)
