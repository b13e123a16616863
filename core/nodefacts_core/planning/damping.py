"""Writing a restless key less often: one whose fact flaps, or that another writer keeps changing.

Two writes in a row of the same value mean that someone undid the first. Writes of changing values
add strain, which drains with time.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import Enum

from nodefacts_core.node.outputs import OutputKey

# A restless key is written this often.
INTERVAL = 10.0
# A flapping value that stands for this long is written at once.
STEADY = 2.0
FREE_REPAIRS = 5
# A value that returns, or that comes as fast as an agent can report, is worth many new ones.
_FLAP_STRAIN, _CHANGE_STRAIN, _STRAIN_LIMIT, _MOST_STRAIN = 40, 1, 240, 300
_AT_ONCE = 0.15
_REMEMBERED_VALUES = 4
# Strain drains by 1 a second, so after this long a key's past has no effect.
MEMORY = float(_MOST_STRAIN)


class Unrest(Enum):
    FLAPPING = "flapping"
    CONTESTED = "contested"


@dataclass(slots=True)
class _History:
    written_at: float
    # The last values that were written, newest last. None is a removal.
    values: list[str | None] = field(default_factory=list)
    strain: float = 0
    repairs: float = 0
    # The value that waits to be written, and since when.
    wanted: str | None = None
    wanted_since: float | None = None
    # Another value was wanted since the last write, and was never written.
    was_overtaken: bool = False

    def strain_at(self, now: float) -> float:
        return max(self.strain - (now - self.written_at), 0)

    def repairs_at(self, now: float) -> float:
        return max(self.repairs - (now - self.written_at) / INTERVAL, 0)


class Damper:
    """For one node."""

    __slots__ = ("_keys",)

    def __init__(self) -> None:
        self._keys: dict[OutputKey, _History] = {}

    def __contains__(self, key: OutputKey) -> bool:
        return key in self._keys

    def delays(self, changes: Mapping[OutputKey, str | None], now: float) -> dict[OutputKey, float]:
        """The changes that must not be written yet, with the seconds until each may be."""
        delays = {}
        for key, history in self._keys.items():
            if key not in changes:
                history.wanted_since = None
                continue
            if history.wanted_since is None or history.wanted != changes[key]:
                history.was_overtaken |= history.wanted_since is not None
                history.wanted, history.wanted_since = changes[key], now
            if changes[key] == history.values[-1]:
                delay = (history.repairs_at(now) - (FREE_REPAIRS - 1)) * INTERVAL
            elif history.strain_at(now) > _STRAIN_LIMIT:
                delay = min(history.written_at + INTERVAL, history.wanted_since + STEADY) - now
            else:
                continue
            if delay > 0.001:
                delays[key] = delay
        return delays

    def wrote(
        self, changes: Mapping[OutputKey, str | None], keys: Collection[OutputKey], now: float
    ) -> None:
        for key in keys:
            value = changes[key]
            if (history := self._keys.get(key)) is None:
                self._keys[key] = _History(now, [value])
                continue
            strain, repairs = history.strain_at(now), history.repairs_at(now)
            if value == history.values[-1]:
                repairs += 1
            else:
                is_quick = history.was_overtaken or now - history.written_at < _AT_ONCE
                is_flap = is_quick or value in history.values
                strain += _FLAP_STRAIN if is_flap else _CHANGE_STRAIN
                history.values = [*history.values, value][-_REMEMBERED_VALUES:]
            history.strain, history.repairs = min(strain, _MOST_STRAIN), repairs
            history.written_at, history.wanted_since, history.was_overtaken = now, None, False

    def restless(self, now: float) -> dict[OutputKey, Unrest]:
        found = {}
        for key, history in self._keys.items():
            if history.repairs_at(now) > FREE_REPAIRS - 1.5:
                found[key] = Unrest.CONTESTED
            elif history.strain_at(now) > _STRAIN_LIMIT:
                found[key] = Unrest.FLAPPING
        return found

    def forget_old(self, now: float) -> bool:
        """True if any key is still remembered."""
        self._keys = {k: h for k, h in self._keys.items() if now - h.written_at < MEMORY}
        return bool(self._keys)
