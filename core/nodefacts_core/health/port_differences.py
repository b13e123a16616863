"""How a node's RDMA ports differ from those that are expected."""

from collections.abc import Iterator, Sequence
from itertools import repeat

from nodefacts_core.base.tallies import lists_by_key
from nodefacts_core.health.checks import Level
from nodefacts_core.health.differences import MISSING, Comparison, Difference, OddDevice, is_among
from nodefacts_core.health.equipment import FittedPort
from nodefacts_core.health.expectation import ExpectedPorts
from nodefacts_core.health.trait_names import Trait


def compare_ports(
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
    left_over = active
    rates_of_open_places: list[int] = []
    for kind in sorted(kinds, key=lambda kind: -kind.rate):
        fitting = [port for port in left_over if port.rate >= kind.rate or not port.rate]
        fitting.sort(
            key=lambda port: (port.adapter not in kind.adapters, _is_other_layer(port, kind))
        )
        placed = fitting[: kind.count]
        others = (port for port in placed if _is_other_layer(port, kind))
        switched = [OddDevice(port.name, port.address, port.link_layer) for port in others]
        found.add_devices(Trait.LINK_LAYER, kind.link_layer, switched)
        left_over = [port for port in left_over if port not in placed]
        unfilled = kind.count - len(placed)
        rates_of_open_places += repeat(kind.rate, unfilled)
    for rate, slow in lists_by_key(zip(rates_of_open_places, left_over, strict=False)).items():
        odd = [OddDevice(port.name, port.address, f"{port.rate} Gb/s") for port in slow]
        found.add_devices(Trait.RATE, f"{rate} Gb/s", odd, Level.FAIL)


def _is_other_layer(port: FittedPort, kind: ExpectedPorts) -> bool:
    is_stated = bool(port.link_layer and kind.link_layer)
    return is_stated and not is_among(port.link_layer, (kind.link_layer,))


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
