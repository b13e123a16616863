"""One node's faults and its new baseline, from its present facts alone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from nodefacts_core.facts.catalog import FAULT_FIELDS
from nodefacts_core.facts.devices import is_tegra
from nodefacts_core.facts.model import MORE, Code, Facts, Feature, SectionState
from nodefacts_core.health import amd, gpus, ports
from nodefacts_core.health.baseline import Baseline, bounded, write_baseline
from nodefacts_core.health.checks import Component, Fault, Level, Tuning, strength
from nodefacts_core.health.log import log_faults
from nodefacts_core.health.nvlinks import comparable_links, nvlink_faults
from nodefacts_core.health.pcie import pcie_faults

_MOST_FAULTS = 200


@dataclass(frozen=True)
class Assessment:
    # The worst first.
    faults: tuple[Fault, ...] = ()
    baseline: Baseline = field(default_factory=Baseline)
    # Some evidence is not in, so a fault that was there may be there still.
    doubts_gpus: bool = False
    doubts_ports: bool = False

    @cached_property
    def confirmed(self) -> tuple[Fault, ...]:
        return tuple(fault for fault in self.faults if fault.is_confirmed)

    @cached_property
    def feature(self) -> Feature:
        """`health.fault`. In doubt, a rule that finds no fault keeps what it gave."""
        instances = [
            {name: str(getattr(fault, name)) for name in FAULT_FIELDS} for fault in self.confirmed
        ]
        is_doubted = self.doubts_gpus or self.doubts_ports
        return Feature(instances=instances, unread=frozenset({MORE} if is_doubted else ()))

    @cached_property
    def record(self) -> str | None:
        return write_baseline(self.baseline)


def assess(facts: Facts, before: Baseline, tuning: Tuning, is_paused: bool) -> Assessment:
    """`is_paused` says that the GPU Operator is changing the driver or MIG."""
    gpu_faults, remembered_gpus = _of_gpus(facts, before, tuning)
    listed = ports.listed_ports(facts)
    remembered_ports = bounded(ports.remembered_ports(before.ports, listed))
    port_faults = list(ports.port_faults(facts, remembered_ports, listed))
    are_ports_unknown = facts["health.port"].state is SectionState.UNKNOWN
    if are_ports_unknown:
        port_faults = list(_unconfirmed(port_faults))
    if is_paused:
        gpu_faults = list(_unconfirmed(gpu_faults))
    remembered_amd = dict(before.amd)
    if (amd_cards := amd.present(facts)) is not None:
        remembered_amd = bounded(gpus.remembered_gpus(before.amd, amd_cards))
        gpu_faults += gpus.missing_gpus(remembered_amd, amd_cards)
    gpu_faults += amd.faults(facts)
    faults = _in_order((*gpu_faults, *port_faults, *pcie_faults(facts)), tuning)

    doubted = {one.component for one in faults if one.level is Level.FAIL and not one.is_confirmed}
    has_gpus = bool(remembered_gpus) or is_tegra(facts)
    is_unread = facts["gpu.device"].state is SectionState.UNKNOWN or facts["health.log"].pending
    is_unread = is_unread or bool(facts.unread("gpu.state") or facts.instances("gpu.lost"))
    is_unread = is_unread or is_paused or gpus.present_gpus(facts) is None
    doubts_amd = bool(remembered_amd) and (amd_cards is None or bool(amd.unreadable(facts)))
    return Assessment(
        faults,
        Baseline(remembered_gpus, remembered_ports, before.is_accepted, remembered_amd),
        doubts_gpus=bool(doubted - {Component.NIC}) or (has_gpus and is_unread) or doubts_amd,
        doubts_ports=Component.NIC in doubted or (are_ports_unknown and bool(remembered_ports)),
    )


def _of_gpus(facts: Facts, before: Baseline, tuning: Tuning) -> tuple[list[Fault], dict[str, int]]:
    remembered, faults = dict(before.gpus), list(log_faults(facts, tuning.xid_levels))
    if (present := gpus.present_gpus(facts)) is not None:
        remembered = bounded(gpus.remembered_gpus(before.gpus, present))
        faults += gpus.missing_gpus(remembered, present)
    links = comparable_links(facts)
    from_nvml = [*gpus.lost_gpus(facts), *gpus.state_faults(facts)]
    from_nvml += nvlink_faults(facts, links, remembered, before.is_accepted)
    nvml = facts["gpu.device"]
    if nvml.state is SectionState.UNKNOWN and nvml.code is not Code.NO_DEVICES:
        # These are NVML's last answers, and the GPU may have been mended since.
        return [*faults, *_unconfirmed(from_nvml)], remembered
    for gpu in links:
        if gpu.device in remembered:
            remembered[gpu.device] = max(remembered[gpu.device], gpu.up)
    return [*from_nvml, *faults], remembered


def _unconfirmed(faults: Iterable[Fault]) -> Iterator[Fault]:
    return (replace(fault, is_confirmed=False) for fault in faults)


def _in_order(faults: Iterable[Fault], tuning: Tuning) -> tuple[Fault, ...]:
    def gravity(fault: Fault) -> tuple[bool, bool, int]:
        return fault.is_confirmed, fault.level is Level.FAIL, strength(fault.remedy)

    counted = (
        fault
        for fault in faults
        if fault.level is not Level.IGNORE and fault.check not in tuning.disabled
    )
    distinct: dict[tuple[str, str, str], Fault] = {}
    for fault in sorted(counted, key=gravity, reverse=True):
        distinct.setdefault(identity(fault), fault)
    return tuple(distinct.values())[:_MOST_FAULTS]


def identity(fault: Fault) -> tuple[str, str, str]:
    """Equal for two sightings of one fault. An Xid is logged in several lines, for one."""
    if fault.check in ("xid", "sxid"):
        code, _, _ = fault.detail.partition(":")
        return fault.device, fault.check, code
    if fault.check.startswith("port-") or fault.device == "?":
        return fault.device, fault.check, fault.detail
    return fault.device, fault.check, ""
