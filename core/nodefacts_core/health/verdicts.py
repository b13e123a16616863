"""One word for a node's GPUs and one for its RDMA ports, for labels and conditions alike."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from msgspec.structs import replace

from nodefacts_core.base.text import some
from nodefacts_core.facts.catalog import FAULT_FIELDS
from nodefacts_core.facts.model import MORE, Feature
from nodefacts_core.health.baseline import AMD, NVIDIA, Baseline
from nodefacts_core.health.changes import HardwareChange
from nodefacts_core.health.checks import Component, Level, Remedy, strength
from nodefacts_core.health.faults import EXPECT, Fault, Tuning, distinct
from nodefacts_core.health.life import State
from nodefacts_core.health.record import Past, Record, Stored


class Hardware(StrEnum):
    GPU = "gpu"
    RDMA = "rdma"


class Status(StrEnum):
    OK = "ok"
    DEGRADED = "degraded"
    UNKNOWN = "unknown"
    # The answer is on its way, so the Node stays as it is.
    PENDING = "pending"


class Verdict(NamedTuple):
    status: Status
    because: str
    # While degraded: the failures, the worst first, and the strongest remedy.
    failures: tuple[Fault, ...] = ()
    remedy: Remedy | None = None
    # While degraded: what the status would be if no check failed.
    but_for_faults: Status | None = None

    @property
    def are_others_well(self) -> bool:
        """The devices that have no fault were seen lately, so they count as `ok`."""
        return self.but_for_faults is Status.OK

    @property
    def rests_on_expectations(self) -> bool:
        """It is degraded by nothing but the key `expect`."""
        return bool(self.failures) and all(one.source == EXPECT for one in self.failures)


@dataclass(frozen=True, slots=True)
class Health:
    """Two nodes whose health is equal get the same labels from it, so they can share a plan."""

    # A verdict is None where the node has no such hardware.
    gpu: Verdict | None = None
    rdma: Verdict | None = None
    # These are as people see them: by the configuration's levels, once each, and the worst first.
    faults: tuple[Fault, ...] = ()
    # This evidence may be passing. It raises no fault and clears none.
    unsure: tuple[Fault, ...] = ()
    # So many more faults are in the record, and the configuration turns their checks off.
    hidden: int = 0
    # The Node was degraded before it had a record, so `faults` may lack the cause.
    is_incomplete: bool = False
    # The taints and conditions that need not pass the gate, since the Node has had them before.
    returning: tuple[str, ...] = ()
    is_pause_overdue: bool = False
    # The node has had RDMA ports and shows none now, as while their driver is upgraded.
    are_adapters_away: bool = False
    # All the GPUs that the node has had are AMD's.
    is_of_amd_alone: bool = False

    # The rest is the node's own, so planning must not depend on it.
    baseline: Baseline = field(default_factory=Baseline, compare=False)
    # The next record.
    stored: Stored = field(default=Stored(), compare=False)
    # The faults that this reading has opened.
    opened: tuple[Fault, ...] = field(default=(), compare=False)
    # NVML or sysfs shows a fault for the first time. The agent cannot know that it is one.
    has_new_state_fault: bool = field(default=False, compare=False)
    # How many failures that asked for a reboot each card has had lately, by its UUID.
    failures: Mapping[str, int] = field(default_factory=dict, compare=False)
    # While there is a fault, it has the cards as the record knows them, the lost ones included.
    record: Record | None = field(default=None, compare=False)
    changes: tuple[HardwareChange, ...] = field(default=(), compare=False)
    # When the next wait ends, in the API server's Unix seconds. It needs a reading from then.
    due: float | None = field(default=None, compare=False)
    # When a pause stops being honoured.
    pause_ends: float | None = field(default=None, compare=False)
    # The master remembers a record that is not on the Node, and nothing shows yet whose it is.
    awaits_identity: bool = field(default=False, compare=False)

    @property
    def fails_only_expectations(self) -> bool:
        degraded = [one for one in (self.gpu, self.rdma) if one and one.failures]
        return bool(degraded) and all(one.rests_on_expectations for one in degraded)

    def impersonal(self) -> "Health":
        """Leaves out which cards have failed, and when, so that like faults can share a plan."""
        if not (self.faults or self.unsure):
            return self

        def of_verdict(verdict: Verdict | None) -> Verdict | None:
            return verdict and verdict._replace(failures=_impersonal(verdict.failures))

        return dataclasses.replace(
            self,
            gpu=of_verdict(self.gpu),
            rdma=of_verdict(self.rdma),
            faults=_impersonal(self.faults),
            unsure=_impersonal(self.unsure),
        )

    @property
    def feature(self) -> Feature:
        """Returns `health.fault`. While it is incomplete, a rule keeps what it gave."""
        instances = [
            {name: str(getattr(fault, name)) for name in FAULT_FIELDS}
            for fault in self.faults
            if fault.state is not State.UNVERIFIED
        ]
        return Feature(instances=instances, unread=frozenset({MORE} if self.is_incomplete else ()))


def _impersonal(faults: Sequence[Fault]) -> tuple[Fault, ...]:
    return tuple(
        replace(fault, uuid="", serial="", episode="", since=0, quiet_since=0, line=0)
        for fault in faults
    )


def hardware_of(fault: Fault) -> Hardware:
    return Hardware.RDMA if fault.component is Component.NIC else Hardware.GPU


def is_of_amd_alone(baseline: Baseline) -> bool:
    return bool(baseline.of(AMD)) and not baseline.of(NVIDIA)


def as_shown(faults: Sequence[Fault], tuning: Tuning) -> tuple[Fault, ...]:
    if not faults:
        return ()
    return distinct(
        replace(fault, level=tuning.level_of(fault))
        for fault in faults
        if tuning.counts(fault) and fault.state is not State.ACCEPTED
    )


def degraded_by(faults: Sequence[Fault], hardware: Hardware) -> Verdict | None:
    """Returns None if no check of that hardware fails."""
    failures = tuple(f for f in faults if f.level is Level.FAIL and hardware_of(f) is hardware)
    if not failures:
        return None
    remedy = max((fault.remedy for fault in failures), key=strength)
    return Verdict(Status.DEGRADED, some([str(fault) for fault in failures], 2), failures, remedy)


def recorded_health(past: Past, tuning: Tuning) -> Health:
    """Returns what the record alone says. It gives no verdict but `degraded`."""
    recorded = past.record.faults if past.record else ()
    faults = as_shown([one for one in recorded if one.state is not State.SUSPECTED], tuning)
    return Health(
        gpu=degraded_by(faults, Hardware.GPU),
        rdma=degraded_by(faults, Hardware.RDMA),
        faults=faults,
        is_of_amd_alone=is_of_amd_alone(past.baseline),
        baseline=past.baseline,
        record=past.record if faults else None,
    )


def verdict_word(verdict: Verdict | None, on_node: str) -> str:
    """What every command says of a verdict. While it is pending, the Node's label stands."""
    if verdict is None:
        return ""
    if verdict.status is Status.PENDING:
        return on_node or Status.UNKNOWN.value
    return verdict.status.value
