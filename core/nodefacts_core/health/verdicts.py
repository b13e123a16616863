"""One word for a node's GPUs and one for its RDMA ports, for labels and conditions alike."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from nodefacts_core.base.text import some
from nodefacts_core.facts.devices import bound_elsewhere, is_for_nvml, is_tegra, physical_gpus
from nodefacts_core.facts.model import Code, Facts, SectionState
from nodefacts_core.health import amd
from nodefacts_core.health.assessment import Assessment, assess
from nodefacts_core.health.baseline import Baseline
from nodefacts_core.health.checks import Component, Fault, Level, Remedy, Tuning, strength


class Status(StrEnum):
    OK = "ok"
    DEGRADED = "degraded"
    UNKNOWN = "unknown"
    # The answer is on its way, so the Node stays as it is.
    PENDING = "pending"


@dataclass(frozen=True, slots=True)
class Verdict:
    status: Status
    because: str
    # While degraded: the confirmed failures, the worst first, and the strongest remedy.
    failures: Sequence[Fault] = ()
    remedy: Remedy | None = None


@dataclass(frozen=True, slots=True)
class Shown:
    """What the Node says now. A doubt never takes back a fault or weakens a remedy."""

    are_gpus_degraded: bool = False
    remedy: Remedy | None = None
    are_ports_degraded: bool = False


@dataclass(frozen=True, slots=True)
class Health:
    assessment: Assessment = field(default_factory=Assessment)
    # None where the node has no such hardware.
    gpu: Verdict | None = None
    rdma: Verdict | None = None
    # The node has had RDMA ports and shows none now, as while their driver is upgraded.
    are_adapters_away: bool = False

    @property
    def is_of_amd_alone(self) -> bool:
        """Whether all the GPUs that the node has had are AMD's."""
        baseline = self.assessment.baseline
        return bool(baseline.amd) and not baseline.gpus


def judge(
    facts: Facts,
    baseline: Baseline | None = None,
    tuning: Tuning | None = None,
    shown: Shown | None = None,
    is_paused: bool = False,
) -> Health:
    assessment = assess(facts, baseline or Baseline(), tuning or Tuning(), is_paused)
    shown = shown or Shown()
    gpu, rdma = _of_gpus(facts, assessment, shown, is_paused), _of_ports(facts, assessment, shown)
    are_away = rdma is not None and not facts.instances("health.port")
    return Health(assessment, gpu, rdma, are_away)


def _of_gpus(facts: Facts, assessment: Assessment, shown: Shown, is_paused: bool) -> Verdict | None:
    nvml, is_doubted = facts["gpu.device"], assessment.doubts_gpus
    if failures := _failures(assessment, (Component.GPU, Component.NVSWITCH)):
        remedies = [fault.remedy for fault in failures]
        if is_doubted and shown.remedy:
            remedies.append(shown.remedy)
        remedy = max(remedies, key=strength)
        return Verdict(Status.DEGRADED, _listed(failures), failures, remedy)
    is_listed = any(facts.instances(name) for name in ("gpu.pci", "gpu.device", "gpu.lost"))
    if not (is_listed or is_tegra(facts)):
        if amd.has_any(facts):
            return _of_amd_gpus(facts, is_doubted and shown.are_gpus_degraded)
        return Verdict(Status.PENDING, "the GPUs cannot be counted now") if is_doubted else None
    if nvml.pending or is_paused:
        return Verdict(Status.PENDING, nvml.reason or "the GPU Operator has paused this node")
    is_silent = nvml.state is SectionState.UNKNOWN and nvml.code is not Code.NO_DEVICES
    is_expected = any(map(is_for_nvml, physical_gpus(facts)))
    may_fail = any(
        fault.level is Level.FAIL
        for fault in assessment.faults
        if fault.component is not Component.NIC
    )
    if may_fail and shown.are_gpus_degraded:
        return Verdict(Status.PENDING, "a fault may still be there")
    if is_silent or (nvml.state is SectionState.ABSENT and is_expected):
        return Verdict(Status.UNKNOWN, nvml.reason or "NVML was not asked")
    if is_doubted and shown.are_gpus_degraded:
        return Verdict(Status.PENDING, "a fault may still be there")
    because = "NVML sees every GPU that is on PCI and not passed through, and no check fails"
    elsewhere = bound_elsewhere(facts)
    return Verdict(Status.OK, f"{because}; {elsewhere}" if elsewhere else because)


def _of_amd_gpus(facts: Facts, may_be_degraded: bool) -> Verdict:
    if why := amd.unreadable(facts):
        return Verdict(Status.UNKNOWN, why)
    if may_be_degraded:
        return Verdict(Status.PENDING, "a fault may still be there")
    return Verdict(Status.OK, "no GPU is missing, and no check fails")


def _of_ports(facts: Facts, assessment: Assessment, shown: Shown) -> Verdict | None:
    ports = facts["health.port"]
    if failures := _failures(assessment, (Component.NIC,)):
        return Verdict(Status.DEGRADED, _listed(failures), failures, Remedy.INSPECT)
    if not facts.instances("health.port") and not assessment.baseline.ports:
        return None
    if ports.is_awaited or (assessment.doubts_ports and shown.are_ports_degraded):
        return Verdict(Status.PENDING, ports.reason or "a fault may still be there")
    if ports.state is not SectionState.OK:
        return Verdict(Status.UNKNOWN, ports.reason or "the host shows no RDMA adapter now")
    return Verdict(Status.OK, "no port that has been active is down or slower")


def _failures(assessment: Assessment, components: Sequence[Component]) -> list[Fault]:
    return [
        fault
        for fault in assessment.confirmed
        if fault.level is Level.FAIL and fault.component in components
    ]


def _listed(faults: Sequence[Fault]) -> str:
    return some([str(fault) for fault in faults], 2)


def verdict_word(verdict: Verdict | None, on_node: str) -> str:
    """What every command says of a verdict. While it is pending, the Node's label stands."""
    if verdict is None:
        return ""
    if verdict.status is Status.PENDING:
        return on_node or Status.UNKNOWN.value
    return verdict.status.value
