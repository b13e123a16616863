"""How a node's equipment differs from what is expected of it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, TypeVar

from nodefacts_core.base.tallies import group_by, lists_by_key
from nodefacts_core.base.text import some
from nodefacts_core.health.checks import Level
from nodefacts_core.health.equipment import Equipment, FittedGpu, FittedPort, Presence
from nodefacts_core.health.expectation import Expectation, ExpectedGpus, ExpectedPorts
from nodefacts_core.health.trait_names import Trait

T = TypeVar("T")

# Firmware and drivers keep back slightly different amounts of memory on like machines.
MEMORY_TOLERANCE = 0.01
# Like GPUs under one driver differ by no more than what a display takes.
_TWIN_TOLERANCE = 0.001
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


def compare(has: Equipment, expected: Expectation) -> Comparison:
    found = Comparison()
    _compare_machine(found, has, expected)
    if expected.gpus:
        _compare_gpus(found, has.gpus, expected.gpus)
    if expected.ports:
        _compare_ports(found, has.ports, expected.ports)
    if expected.nic_firmware:
        odd = [
            OddDevice(adapter.name, adapter.address, firmware)
            for adapter in found.known(Trait.NIC_FIRMWARE, has.adapters) or ()
            if (firmware := found.known(Trait.NIC_FIRMWARE, adapter.firmware))
            if not _is_among(firmware, expected.nic_firmware)
        ]
        found.add_devices(Trait.NIC_FIRMWARE, _any_of(expected.nic_firmware), odd)
    return found


def is_near(size: int, other: int) -> bool:
    """Whether two amounts of memory are those of like hardware."""
    return abs(size - other) <= max(other * MEMORY_TOLERANCE, 1)


def on_or_off(is_on: bool) -> str:
    return "on" if is_on else "off"


@lru_cache(maxsize=1024)
def _is_among(value: str | None, accepted: tuple[str, ...]) -> bool:
    """Case does not count, and a model may be spelt as its label is, with dashes for spaces."""
    spellings = {one.casefold().replace(" ", "-") for one in accepted}
    return value is not None and value.casefold().replace(" ", "-") in spellings


def _any_of(values: Sequence[str]) -> str:
    return " or ".join(values)


def _compare_machine(found: Comparison, has: Equipment, expected: Expectation) -> None:
    add = found.differences.append
    for trait, own, accepted in (
        (Trait.MACHINE, has.machine, expected.machine),
        (Trait.BIOS, has.bios, expected.bios),
    ):
        if accepted and (value := found.known(trait, own)) and not _is_among(value, accepted):
            add(Difference(trait, value, _any_of(accepted)))
    if expected.memory_gib is not None:
        size = found.known(Trait.MEMORY, has.memory_gib)
        if size is not None and not is_near(size, expected.memory_gib):
            add(Difference(Trait.MEMORY, f"{size} GiB", f"{expected.memory_gib} GiB"))
    for trait, number in expected.disks.items():
        # More disks are no difference, since the volumes of pods look like disks too.
        if (disks := found.known(trait, has.disks[trait])) is not None and disks < number:
            add(Difference(trait, str(disks), str(number)))
    if expected.one_clique and found.known(Trait.CLIQUE, has.has_a_clique) is False:
        add(Difference(Trait.CLIQUE, NO_CLIQUE, "one"))


def _compare_gpus(
    found: Comparison, gpus: Sequence[FittedGpu] | None, kinds: Sequence[ExpectedGpus]
) -> None:
    if gpus is None:
        found.unknown.update(trait for kind in kinds for trait in (Trait.GPUS, *_stated(kind)))
        return
    working = [gpu for gpu in gpus if gpu.presence is not Presence.LOST]
    total = sum(kind.count for kind in kinds)
    if len(working) != total:
        level = Level.FAIL if len(working) < total else Level.WARN
        gone = tuple(_gone_gpus(gpus, kinds)) if level is Level.FAIL else ()
        found.differences.append(Difference(Trait.GPUS, str(len(working)), str(total), gone, level))
    for kind, of_kind in zip(kinds, _by_kind(working, kinds), strict=True):
        _compare_kind(found, of_kind, kind)


def _gone_gpus(gpus: Sequence[FittedGpu], kinds: Sequence[ExpectedGpus]) -> Iterator[OddDevice]:
    yield from (OddDevice(g.name, g.address, LOST) for g in gpus if g.presence is Presence.LOST)
    usual = [address for kind in kinds for address in kind.addresses]
    present = {gpu.address for gpu in gpus}
    # Where the GPUs are at other addresses, these do not show which one is missing.
    if present and present <= set(usual):
        yield from (OddDevice("the GPU", one, MISSING) for one in usual if one not in present)


def _by_kind(gpus: Sequence[FittedGpu], kinds: Sequence[ExpectedGpus]) -> list[list[FittedGpu]]:
    """Each GPU goes to a kind of its model that has room, or else to any kind that has room."""
    members: list[list[FittedGpu]] = [[] for _ in kinds]

    def with_room() -> list[int]:
        return [index for index, kind in enumerate(kinds) if len(members[index]) < kind.count]

    left: list[FittedGpu] = []
    for gpu in gpus:
        fitting = [index for index in with_room() if _is_among(gpu.model, kinds[index].model)]
        (members[fitting[0]] if fitting else left).append(gpu)
    for gpu in left:
        own = [index for index, kind in enumerate(kinds) if _is_among(gpu.model, kind.model)]
        home, *_ = with_room() or own or [0]
        members[home].append(gpu)
    return members


def _stated(kind: ExpectedGpus) -> list[Trait]:
    stated = {
        Trait.GPU_MODEL: bool(kind.model),
        Trait.GPU_MEMORY: kind.memory_mib is not None,
        Trait.ECC: kind.ecc is not None,
        Trait.NVLINKS: kind.nvlinks is not None,
        Trait.VBIOS: bool(kind.vbios),
    }
    return [trait for trait, is_stated in stated.items() if is_stated]


def _compare_kind(found: Comparison, gpus: Sequence[FittedGpu], kind: ExpectedGpus) -> None:
    def odd(
        trait: Trait,
        value_of: Callable[[FittedGpu], T | None],
        is_odd: Callable[[T], bool],
        written: Callable[[T], str] = str,
    ) -> list[OddDevice]:
        values = ((gpu, found.known(trait, value_of(gpu))) for gpu in gpus)
        return [
            OddDevice(gpu.name, gpu.address, written(value))
            for gpu, value in values
            if value is not None and is_odd(value)
        ]

    if kind.model:
        others = odd(
            Trait.GPU_MODEL, lambda gpu: gpu.model, lambda one: not _is_among(one, kind.model)
        )
        found.add_devices(Trait.GPU_MODEL, _any_of(kind.model), others)
        # Another model differs in all the rest too, which would only bury the cause.
        gpus = [gpu for gpu in gpus if gpu.model is None or _is_among(gpu.model, kind.model)]
    if (memory := kind.memory_mib) is not None:
        twins_have = max((gpu.memory_mib or 0 for gpu in gpus), default=0)
        least = min(twins_have, memory) * (1 - _TWIN_TOLERANCE)
        sized = odd(
            Trait.GPU_MEMORY,
            lambda gpu: gpu.memory_mib,
            lambda size: size < least or not is_near(size, memory),
            "{} MiB".format,
        )
        found.add_devices(Trait.GPU_MEMORY, f"{memory} MiB", sized)
    if (ecc := kind.ecc) is not None:
        switched = odd(Trait.ECC, lambda gpu: gpu.ecc, lambda own: own != ecc, on_or_off)
        found.add_devices(Trait.ECC, on_or_off(ecc), switched)
    if kind.vbios:
        flashed = odd(
            Trait.VBIOS, lambda gpu: gpu.vbios, lambda own: not _is_among(own, kind.vbios)
        )
        found.add_devices(Trait.VBIOS, _any_of(kind.vbios), flashed)
    if links := kind.nvlinks:
        gpus = [gpu for gpu in gpus if not gpu.are_links_off]
        short = odd(Trait.NVLINKS, lambda gpu: gpu.nvlinks, lambda up: up < links)
        found.add_devices(Trait.NVLINKS, str(links), short, Level.FAIL)


def _compare_ports(
    found: Comparison, ports: Sequence[FittedPort] | None, kinds: Sequence[ExpectedPorts]
) -> None:
    """More ports, and faster ones, are no difference."""
    if ports is None:
        found.unknown.update((Trait.PORTS, Trait.RATE))
        found.unknown.update(Trait.LINK_LAYER for kind in kinds if kind.link_layer)
        return
    active = [port for port in ports if port.is_active]
    if len(active) < (total := sum(kind.count for kind in kinds)):
        dead = tuple(_dead_ports(ports, kinds))
        found.differences.append(
            Difference(Trait.PORTS, str(len(active)), str(total), dead, Level.FAIL)
        )
    elif idle := tuple(_idle_adapters(ports, kinds)):
        # A spare port makes up the number, so a rail may be dead, or the adapters may be renamed.
        found.differences.append(Difference(Trait.PORTS, str(len(active)), str(total), idle))
    # The fastest places are filled first. A port that is left over is too slow for an open place.
    left_over, open_places = active, []
    for kind in sorted(kinds, key=lambda kind: -kind.rate):
        fitting = [port for port in left_over if port.rate >= kind.rate or not port.rate]
        fitting.sort(
            key=lambda port: (port.adapter not in kind.adapters, _is_other_layer(port, kind))
        )
        others = (port for port in fitting[: kind.count] if _is_other_layer(port, kind))
        switched = [OddDevice(port.name, port.address, port.link_layer) for port in others]
        found.add_devices(Trait.LINK_LAYER, kind.link_layer, switched)
        left_over = [port for port in left_over if port not in fitting[: kind.count]]
        open_places += [kind.rate] * (kind.count - len(fitting))
    for rate, slow in lists_by_key(zip(open_places, left_over, strict=False)).items():
        odd = [OddDevice(port.name, port.address, f"{port.rate} Gb/s") for port in slow]
        found.add_devices(Trait.RATE, f"{rate} Gb/s", odd, Level.FAIL)


def _is_other_layer(port: FittedPort, kind: ExpectedPorts) -> bool:
    is_stated = bool(port.link_layer and kind.link_layer)
    return is_stated and not _is_among(port.link_layer, (kind.link_layer,))


def _idle_adapters(
    ports: Sequence[FittedPort], kinds: Sequence[ExpectedPorts]
) -> Iterator[OddDevice]:
    usual = {adapter for kind in kinds for adapter in kind.adapters}
    idle = usual - {port.adapter for port in ports if port.is_active}
    return (OddDevice(p.name, p.address, p.condition) for p in ports if p.adapter in idle)


def _dead_ports(ports: Sequence[FittedPort], kinds: Sequence[ExpectedPorts]) -> Iterator[OddDevice]:
    usual = [adapter for kind in kinds for adapter in kind.adapters]
    down = [port for port in ports if not port.is_active]
    listed = {port.adapter for port in ports}
    # Under other names, any port that is down may be the one.
    is_named_alike = not listed or not listed.isdisjoint(usual)
    for port in down:
        if port.adapter in usual or not is_named_alike:
            yield OddDevice(port.name, port.address, port.condition)
    if is_named_alike:
        yield from (OddDevice(adapter, "", MISSING) for adapter in usual if adapter not in listed)
