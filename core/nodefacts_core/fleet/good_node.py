"""The expectation that one good node gives."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from statistics import mode, multimode
from typing import Any, TypedDict, TypeVar

from nodefacts_core.base.errors import Failure
from nodefacts_core.base.tallies import commonest, group_by
from nodefacts_core.config.expect import group_selector, written_entry
from nodefacts_core.facts.model import Facts
from nodefacts_core.health.checks import Level
from nodefacts_core.health.comparing import compare
from nodefacts_core.health.equipment import Equipment, FittedGpu, Presence, equipment_of
from nodefacts_core.health.expectation import Expectation, ExpectedGpus, ExpectedPorts
from nodefacts_core.health.faults import EXPECT
from nodefacts_core.health.reading import Reading
from nodefacts_core.health.verdicts import Health
from nodefacts_core.kube.syntax import FEATURE, NVIDIA

T = TypeVar("T")

_OF_THE_HARDWARE = (FEATURE, NVIDIA)


class GoodNodeView(TypedDict):
    # One entry of the key `expect`.
    entry: dict[str, Any]
    notes: list[str]


def from_good_node(name: str, facts: Facts, health: Health, selector: str) -> GoodNodeView:
    """Refuses a node that fails or cannot be read, since its gaps would pass on every other."""
    reading = Reading(facts)
    has = equipment_of(facts, reading)
    if why := _why_not_good(has, reading, health):
        raise Failure(f"{name} cannot serve as the good node, since {why}; choose another")
    active = [port for port in has.ports or () if port.is_active]
    by_kind = group_by((one for one in has.adapters or () if one.firmware), lambda one: one.kind)
    firmware = {commonest(Counter(a.firmware or "" for a in kind)) for kind in by_kind.values()}
    expected = Expectation(
        selector=group_selector(selector, "-l"),
        selector_text=selector.strip(),
        machine=_listed(has.machine),
        bios=_listed(has.bios),
        memory_gib=has.memory_gib or None,
        gpus=tuple(map(_like, group_by(has.gpus or (), lambda gpu: gpu.model).values())),
        one_clique=bool(has.has_a_clique),
        ports=tuple(
            ExpectedPorts(len(ports), rate, layer, tuple(dict.fromkeys(p.adapter for p in ports)))
            for (rate, layer), ports in group_by(active, lambda p: (p.rate, p.link_layer)).items()
        ),
        nic_firmware=tuple(sorted(firmware)),
        disks={kind: number for kind, number in has.disks.items() if number},
    )
    return {"entry": written_entry(expected), "notes": list(_notes(name, has, expected))}


def _why_not_good(has: Equipment, reading: Reading, health: Health) -> str:
    for fault in (*health.faults, *health.unsure):
        if fault.level is Level.FAIL and fault.source != EXPECT:
            return f"it fails the check {fault.check} ({fault})"
    for vendor in reading.vendors:
        if vendor.has_gpus and vendor.unreadable:
            return f"its GPUs cannot be read ({vendor.unreadable.why})"
        if vendor.is_driver_unloaded:
            return "no driver has its GPUs"
    if has.gpus is None:
        return "its GPUs cannot be counted now"
    lost = [gpu.address for gpu in has.gpus if gpu.presence is Presence.LOST]
    return f"its driver does not have the GPU at {', '.join(lost)}" if lost else ""


def _listed(value: str | None) -> tuple[str, ...]:
    return (value,) if value else ()


def _usual(values: Iterable[T | None]) -> T | None:
    known = [value for value in values if value is not None]
    return mode(known) if known else None


def _like(gpus: Sequence[FittedGpu]) -> ExpectedGpus:
    counts = [gpu.nvlinks for gpu in gpus if gpu.nvlinks is not None]
    # Bridges may link only some cards of a node, and then no number holds for all of them.
    links = min(multimode(counts), default=0) if all(counts) else 0
    return ExpectedGpus(
        count=len(gpus),
        model=_listed(_usual(gpu.model for gpu in gpus)),
        memory_mib=_usual(gpu.memory_mib for gpu in gpus),
        ecc=_usual(gpu.ecc for gpu in gpus),
        nvlinks=links or None,
        vbios=_listed(_usual(gpu.vbios for gpu in gpus)),
        addresses=tuple(gpu.address for gpu in gpus if gpu.address),
    )


def _notes(name: str, has: Equipment, expected: Expectation) -> Iterator[str]:
    for difference in compare(has, expected).differences:
        yield (
            f"the devices of {name} are not all alike, so the file states the most common value. "
            f"{difference}"
        )
    gpus = has.gpus or ()
    keys = [one.key for one in expected.selector.requirements]
    if described := [key for key in keys if key.startswith(_OF_THE_HARDWARE)]:
        yield (
            f"{described[0]} describes the hardware, so a node with a defect may lack it and go "
            "unchecked; a label of the rack or the pool is safer"
        )
    if any(gpu.presence is Presence.UNSEEN for gpu in gpus):
        yield f"{name} passes GPUs through, so only their number is stated"
    if gpus and all(gpu.are_links_off for gpu in gpus):
        yield f"MIG has turned the NVLinks of {name} off; add `nvlinks` to have them checked"
    if len(expected.ports) > 1:
        kinds = (f"{kind.count} at {kind.rate} Gb/s {kind.link_layer}" for kind in expected.ports)
        yield (
            f"the ports of {name} are not all alike: {', '.join(kinds)}. Check that this is "
            "intended"
        )
    if has.ports is None:
        yield f"the adapters of {name} show no RDMA port, so none is expected"
    if down := [port.name for port in has.ports or () if not port.is_active]:
        yield (
            f"these ports of {name} are not active, so the file does not expect them: "
            f"{', '.join(down)}"
        )
