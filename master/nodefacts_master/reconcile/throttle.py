"""How many patches of a relabel may be under way, so that none has to queue at the API server."""

import math

# Fewer would leave the API server idle while the master plans the next node.
FEWEST = 3
# An answer that takes so much longer than the quickest has waited for other requests.
_SLOW_FACTOR, _SLOW_MARGIN = 3, 0.01
_STEP = 0.25
# The quickest answer is slowly forgotten, since the API server may have moved further away.
_FORGETTING = 1.001
# So few patches cannot make the API server take this long. It is slow for all, and a narrow relabel
# would pay that delay many times over.
_NOT_OUR_DOING = 0.25


class Throttle:
    def __init__(self) -> None:
        self._quickest = math.inf
        self._slots = self._most = float(FEWEST)

    def observe(self, seconds: float) -> None:
        self._quickest = min(self._quickest * _FORGETTING, seconds)
        if self._quickest * _SLOW_FACTOR + _SLOW_MARGIN < seconds < _NOT_OUR_DOING:
            self._slots = max(self._slots - 2 * _STEP, FEWEST)
        else:
            self._slots = min(self._slots + _STEP, max(self._most, FEWEST))

    def slots(self, most: int) -> int:
        self._most = most
        return min(int(self._slots), most)
