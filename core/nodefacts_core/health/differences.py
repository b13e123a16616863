"""A difference between a node and what it should be, and when two values count as the same."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, TypeVar

from nodefacts_core.base.tallies import group_by
from nodefacts_core.base.text import some
from nodefacts_core.health.checks import Level
from nodefacts_core.health.trait_names import Trait

T = TypeVar("T")

# Firmware and drivers keep back slightly different amounts of memory on like machines.
_MEMORY_TOLERANCE = 0.01
MISSING, LOST, NO_CLIQUE = "missing", "lost to its driver", "none"
# The value of such a trait is a number of devices, and each device that differs has a state.
COUNTS = (Trait.GPUS, Trait.PORTS)


@dataclass(frozen=True, slots=True)
class OddDevice:
    """A GPU, an adapter or a port, with what it has."""

    name: str
    address: str
    value: str

    @property
    def title(self) -> str:
        is_named = self.address in ("", self.name)
        return self.name if is_named else f"{self.name} at {self.address}"


def in_words(trait: str, value: str, devices: Sequence[OddDevice]) -> str:
    """Says what a node has, and on which of its devices."""
    if not devices:
        return value
    if trait in COUNTS:
        return f"{value} ({some([f'{one.title} is {one.value}' for one in devices])})"
    parts = []
    for own, alike in group_by(devices, lambda one: one.value).items():
        has_names = len(alike) > 1 and len({one.name for one in alike}) == len(alike)
        parts.append(f"{own} on {some([one.name if has_names else one.title for one in alike])}")
    return "; ".join(parts)


class Difference(NamedTuple):
    trait: Trait
    value: str
    expected: str
    devices: tuple[OddDevice, ...] = ()
    level: Level = Level.WARN

    def __str__(self) -> str:
        has = in_words(self.trait, self.value, self.devices)
        return f"{self.trait}: expected {self.expected}, and found {has}"


@dataclass(slots=True)
class Comparison:
    differences: list[Difference] = field(default_factory=list)
    # The traits that the expectation states, and that cannot be read now.
    unknown: set[Trait] = field(default_factory=set)

    def known(self, trait: Trait, value: T | None) -> T | None:
        if value is None:
            self.unknown.add(trait)
        return value

    def add_devices(
        self, trait: Trait, expected: str, odd: Sequence[OddDevice], level: Level = Level.WARN
    ) -> None:
        if odd:
            value = ", ".join(dict.fromkeys(one.value for one in odd))
            self.differences.append(Difference(trait, value, expected, tuple(odd), level))


def is_near(size: int, other: int) -> bool:
    """Whether two amounts of memory are those of like hardware."""
    return abs(size - other) <= max(other * _MEMORY_TOLERANCE, 1)


def on_or_off(is_on: bool) -> str:
    return "on" if is_on else "off"


@lru_cache(maxsize=1024)
def is_among(value: str | None, accepted: tuple[str, ...]) -> bool:
    """Case does not count, and a model may be spelt as its label is, with dashes for spaces."""
    spellings = {one.casefold().replace(" ", "-") for one in accepted}
    return value is not None and value.casefold().replace(" ", "-") in spellings


def any_of(values: Sequence[str]) -> str:
    return " or ".join(values)
