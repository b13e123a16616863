"""A fault as a Node records it, and what a reading finds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from typing import Annotated, NamedTuple

import msgspec
from msgspec.structs import replace

from nodefacts_core.health.checks import (
    CHECKS,
    NEXT_STEPS,
    Clears,
    Component,
    Level,
    Remedy,
    strength,
)
from nodefacts_core.health.life import State
from nodefacts_core.health.trait_names import next_step_for
from nodefacts_core.health.waits import Wait

# The sources of faults, beside each vendor's driver.
LOG, PCI, PORTS, REPEATS, EXPECT = "log", "pci", "ports", "repeats", "expect"
# No line of the kernel log has this sequence number.
NO_LINE = -1
LONGEST_NAME = 48
_LONGEST_DETAIL = 240
# The checks whose lines of the log are NVIDIA's numbered ones.
_NUMBERED = ("xid", "sxid", "recovery-action")
# It is the API server's Unix time. The limit keeps an edited record within the calendar.
Time = Annotated[int, msgspec.Meta(ge=0, le=2**36)]


class Probed(StrEnum):
    """What the probes since an Xid's last line have shown: whether the driver asked for a reset."""

    NOT_YET = ""
    UNASKED = "unasked"
    ASKED = "asked"


class Key(NamedTuple):
    source: str
    check: str
    device: str
    subject: str
    code: int


class Fault(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    source: str
    check: str
    component: Component = Component.GPU
    # A PCI address. An adapter that shows none goes by its name, and a GPU by its index.
    device: str
    # This tells two faults of one check and device apart, as a port's number does.
    subject: str = ""
    level: Level
    remedy: Remedy
    detail: str
    uuid: str = ""
    serial: str = ""
    # This names its object in the ledger. The faults that people see as one share it.
    episode: str = ""

    state: State = State.CLOSED
    # When the evidence was first seen, and how long it must last from then.
    since: Time = 0
    wait: Wait = Wait.NONE
    # When the device began to read clean, the last line was logged, or a person accepted it.
    quiet_since: Time = 0

    # These are of the kernel log: the Xid, and the sequence number of its last line.
    code: int = 0
    line: int = NO_LINE
    probed: Probed = Probed.NOT_YET

    @property
    def key(self) -> Key:
        return Key(self.source, self.check, self.device, self.subject, self.code)

    @property
    def identity(self) -> tuple[str, str, str]:
        """It is equal for what people see as one fault, as for the several lines of one Xid."""
        if self.source != LOG or self.check not in _NUMBERED:
            return self.device, self.check, self.subject
        return self.device, self.check, "" if self.check == "recovery-action" else str(self.code)

    @property
    def gravity(self) -> tuple[bool, bool, bool, int]:
        is_fault, is_open = self.state is not State.SUSPECTED, self.state is State.OPEN
        is_failure = self.level is Level.FAIL and self.state is not State.FADED
        return is_fault, is_failure, is_open, strength(self.remedy)

    @property
    def is_verified_failure(self) -> bool:
        """Whether it should keep jobs off. An unverified one must let the driver's pod start."""
        in_force = (State.OPEN, State.RECOVERING, State.UNBACKED)
        return self.level is Level.FAIL and self.state in in_force

    @property
    def next_step(self) -> str:
        if self.source == EXPECT:
            return next_step_for(self.subject, self.level)
        if self.state is State.FADED:
            return "reset the GPU when it is next idle"
        if self.level is Level.WARN and self.check in _NUMBERED:
            return NEXT_STEPS[Remedy.INSPECT]
        if self.level is Level.WARN and self.check in ("gpu-lost", "pcie-fatal"):
            return "see the kernel log"
        return CHECKS[self.check].advice or NEXT_STEPS[self.remedy]

    @property
    def clears(self) -> Clears:
        if self.check == "xid" and self.remedy is not Remedy.RESET:
            return Clears.BOOT
        if self.source == LOG and self.check == "ras-uncorrected":
            return Clears.BOOT
        return CHECKS[self.check].clears

    def __str__(self) -> str:
        # These details name the device themselves.
        is_named = self.check == "gpu-lost" or self.source == EXPECT
        return self.detail if is_named else f"{self.device}: {self.detail}"


def distinct(faults: Iterable[Fault]) -> tuple[Fault, ...]:
    """Returns each fault once, as people see it, and the worst first."""
    found: dict[tuple[str, str, str], Fault] = {}
    for fault in sorted(faults, key=lambda fault: fault.gravity, reverse=True):
        found.setdefault(fault.identity, fault)
    return tuple(found.values())


class Weight(Enum):
    # It opens a fault once it has lasted for its wait.
    FIRM = auto()
    # Links are training, so its wait runs but cannot end.
    TRAINING = auto()
    # It is shown as unsure, and is not recorded. It raises no fault and clears none.
    HINT = auto()


class Finding(NamedTuple):
    """The evidence for a fault in one reading."""

    fault: Fault
    weight: Weight = Weight.FIRM

    def changed(self, **fields: object) -> "Finding":
        return self._replace(fault=replace(self.fault, **fields))


def finding(
    source: str, check: str, device: str, detail: str, weight: Weight = Weight.FIRM
) -> Finding:
    """It has the level and the remedy of its check."""
    row = CHECKS[check]
    fault = Fault(
        source=source,
        check=check,
        device=device[:LONGEST_NAME],
        level=row.level,
        remedy=row.remedy,
        detail=detail[:_LONGEST_DETAIL],
    )
    return Finding(fault, weight)


@dataclass(frozen=True, slots=True)
class Tuning:
    """What the configuration changes in the tables.

    It hides a fault that is recorded and does not close it, so that fault outlives a wrong edit.
    """

    disabled_checks: frozenset[str] = frozenset()
    xid_levels: Mapping[int, Level] = field(default_factory=dict)
    disabled_vendors: frozenset[str] = frozenset()
    # So many failures of one card within so many seconds call for its replacement.
    repeats: int = 3
    repeat_window: float = 168 * 3600

    def level_of(self, fault: Fault) -> Level:
        if fault.check in self.disabled_checks or fault.source in self.disabled_vendors:
            return Level.IGNORE
        is_xid = fault.source == LOG and fault.check in ("xid", "recovery-action")
        level = self.xid_levels.get(fault.code, fault.level) if is_xid else fault.level
        return Level.WARN if fault.state is State.FADED and level is Level.FAIL else level

    def counts(self, fault: Fault) -> bool:
        return self.level_of(fault) is not Level.IGNORE
