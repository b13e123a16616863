"""Allowances that refill at a steady rate, one for each of many spenders."""

from collections.abc import Hashable
from typing import NamedTuple

from nodefacts_core.base.cache import Cache


class _Balance(NamedTuple):
    left: float
    at: float


class Budgets:
    def __init__(self, burst: float, per_second: float) -> None:
        self._burst, self._per_second = burst, per_second
        self._balances: Cache[_Balance] = Cache(20_000)

    def left(self, spender: Hashable, now: float) -> float:
        if (balance := self._balances.get(spender)) is None:
            return self._burst
        return min(self._burst, balance.left + (now - balance.at) * self._per_second)

    def spend(self, spender: Hashable, amount: float, now: float) -> float:
        """Returns the seconds until the spender is out of debt, which are 0 if it has none."""
        left = max(self.left(spender, now) - amount, -self._burst)
        self._balances.put(spender, _Balance(left, now), 1)
        return max(-left / self._per_second, 0)

    def take(self, spender: Hashable, now: float) -> bool:
        """Spend 1 if that much is left. A spender that is refused runs up no debt."""
        if self.left(spender, now) < 1:
            return False
        self.spend(spender, 1, now)
        return True
