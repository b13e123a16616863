"""How a node's GPUs differ from those that are expected."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from nodefacts_core.health.checks import Level
from nodefacts_core.health.differences import (
    LOST,
    MISSING,
    Comparison,
    Difference,
    OddDevice,
    any_of,
    is_among,
    is_near,
    on_or_off,
)
from nodefacts_core.health.equipment import SOME_GPU, FittedGpu, Presence
from nodefacts_core.health.expectation import ExpectedGpus
from nodefacts_core.health.trait_names import Trait

T = TypeVar("T")

# Like GPUs under one driver differ by no more than what a display takes.
_TWIN_TOLERANCE = 0.001


def compare_gpus(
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
        yield from (OddDevice(SOME_GPU, one, MISSING) for one in usual if one not in present)


def _by_kind(gpus: Sequence[FittedGpu], kinds: Sequence[ExpectedGpus]) -> list[list[FittedGpu]]:
    """Each GPU goes to a kind of its model that has room, or else to any kind that has room."""
    members: list[list[FittedGpu]] = [[] for _ in kinds]

    def with_room() -> list[int]:
        return [index for index, kind in enumerate(kinds) if len(members[index]) < kind.count]

    left: list[FittedGpu] = []
    for gpu in gpus:
        fitting = [index for index in with_room() if is_among(gpu.model, kinds[index].model)]
        (members[fitting[0]] if fitting else left).append(gpu)
    for gpu in left:
        own = [index for index, kind in enumerate(kinds) if is_among(gpu.model, kind.model)]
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
            Trait.GPU_MODEL, lambda gpu: gpu.model, lambda one: not is_among(one, kind.model)
        )
        found.add_devices(Trait.GPU_MODEL, any_of(kind.model), others)
        # Another model differs in all the rest too, which would only bury the cause.
        gpus = [gpu for gpu in gpus if gpu.model is None or is_among(gpu.model, kind.model)]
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
        flashed = odd(Trait.VBIOS, lambda gpu: gpu.vbios, lambda own: not is_among(own, kind.vbios))
        found.add_devices(Trait.VBIOS, any_of(kind.vbios), flashed)
    if links := kind.nvlinks:
        gpus = [gpu for gpu in gpus if not gpu.are_links_off]
        short = odd(Trait.NVLINKS, lambda gpu: gpu.nvlinks, lambda up: up < links)
        found.add_devices(Trait.NVLINKS, str(links), short, Level.FAIL)
