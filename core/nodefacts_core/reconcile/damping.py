"""Flap damping: a key is written less often if its fact flaps, or another writer keeps changing it.

Two writes in a row of the same value mean that someone undid the first. Writes of changing values
add a penalty, which decays with time.
"""

from collections.abc import Collection, Mapping
from enum import Enum
from typing import NamedTuple

from nodefacts_core.node.outputs import Kind, OutputKey
from nodefacts_core.planning.plan import Plan

# A restless key is written this often.
INTERVAL = 10.0
# A flapping value that stands for this long is written at once.
STEADY = 2.0
FREE_REPAIRS = 5
# A value that returns, or that comes as fast as an agent can report, is worth many new ones.
_FLAP_PENALTY, _CHANGE_PENALTY = 40, 1
_SUPPRESS_LIMIT, _MOST_PENALTY = 240, 300
_AT_ONCE = 0.15
_REMEMBERED_VALUES = 4
# The penalty decays by 1 a second, so after this long a key's past has no effect.
_MEMORY = _MOST_PENALTY
_RATE = f"about once in {INTERVAL:g}s"

Writes = Mapping[OutputKey, str | None]


class Unrest(Enum):
    FLAPPING = "flapping"
    CONTESTED = "contested"


class _Past(NamedTuple):
    written_at: float
    # The last values that were written, newest last. None is a removal.
    values: tuple[str | None, ...]
    penalty: float = 0
    repairs: float = 0
    # The value that waits to be written, and since when.
    wanted: str | None = None
    wanted_since: float | None = None
    # Another value was wanted since the last write, and was never written.
    was_overtaken: bool = False

    def penalty_at(self, now: float) -> float:
        return max(self.penalty - (now - self.written_at), 0)

    def repairs_at(self, now: float) -> float:
        return max(self.repairs - (now - self.written_at) / INTERVAL, 0)

    def wanting(self, value: str | None, now: float) -> "_Past":
        is_waiting = self.wanted_since is not None
        if is_waiting and self.wanted == value:
            return self
        was_overtaken = self.was_overtaken or is_waiting
        return self._replace(wanted=value, wanted_since=now, was_overtaken=was_overtaken)

    def delay(self, now: float) -> float:
        if self.wanted_since is None:
            return 0
        if self.wanted == self.values[-1]:
            return (self.repairs_at(now) - (FREE_REPAIRS - 1)) * INTERVAL
        if self.penalty_at(now) > _SUPPRESS_LIMIT:
            return min(self.written_at + INTERVAL, self.wanted_since + STEADY) - now
        return 0

    def written(self, value: str | None, now: float) -> "_Past":
        penalty, repairs = self.penalty_at(now), self.repairs_at(now)
        if value == self.values[-1]:
            return _Past(now, self.values, penalty, repairs + 1)
        is_quick = self.was_overtaken or now - self.written_at < _AT_ONCE
        penalty += _FLAP_PENALTY if is_quick or value in self.values else _CHANGE_PENALTY
        values = (*self.values, value)[-_REMEMBERED_VALUES:]
        return _Past(now, values, min(penalty, _MOST_PENALTY), repairs)


class Damper(NamedTuple):
    """The recent writes of one node's keys."""

    keys: Mapping[OutputKey, _Past] = {}
    # Who contests each key, in words, and when that was looked up.
    writers: Mapping[OutputKey, str] = {}
    writers_read_at: float = 0

    def wanting(self, writes: Writes, now: float) -> "Damper":
        """Note what a step would write, and forget the keys that have long been at rest."""
        keys = {
            key: past.wanting(writes[key], now)
            if key in writes
            else past._replace(wanted_since=None)
            for key, past in self.keys.items()
            if now - past.written_at < _MEMORY
        }
        return self._replace(keys=keys) if keys else AT_REST

    def delays(self, now: float) -> dict[OutputKey, float]:
        """The wanted writes that must not be made yet, with the seconds until each may be."""
        return {key: delay for key, past in self.keys.items() if (delay := past.delay(now)) > 0.001}

    def written(self, writes: Writes, may_recur: Collection[OutputKey], now: float) -> "Damper":
        """A key is followed from its first write that may be the start of some unrest."""
        keys = dict(self.keys)
        for key, value in writes.items():
            if key in keys:
                keys[key] = keys[key].written(value, now)
            elif key in may_recur:
                keys[key] = _Past(now, (value,))
        return self._replace(keys=keys) if keys else self

    def restless(self, now: float) -> dict[OutputKey, Unrest]:
        found = {}
        for key, past in self.keys.items():
            if past.repairs_at(now) > FREE_REPAIRS - 1.5:
                found[key] = Unrest.CONTESTED
            elif past.penalty_at(now) > _SUPPRESS_LIMIT:
                found[key] = Unrest.FLAPPING
        return found

    def writers_to_look_up(self, now: float) -> list[OutputKey]:
        contested = [key for key, one in self.restless(now).items() if one is Unrest.CONTESTED]
        is_recent = now - self.writers_read_at <= 3 * INTERVAL
        return [] if is_recent and self.writers.keys() >= set(contested) else contested

    def why(self, key: OutputKey, unrest: Unrest) -> str:
        if unrest is Unrest.FLAPPING:
            return f"its value keeps changing, so it is written only {_RATE} until it is steady"
        why = f"another writer keeps changing the {key.kind.noun}, so it is put back {_RATE}"
        return f"{why}; {self.writers[key]}" if key in self.writers else why


AT_REST = Damper()


def writes_of(plan: Plan) -> Writes:
    """Our records count when they alone are written, since someone may be fighting over those."""
    if plan.changes:
        return plan.changes
    return {OutputKey(Kind.ANNOTATION, name): text for name, text in plan.records.items()}
