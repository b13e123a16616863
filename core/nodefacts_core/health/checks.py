"""The table of checks: what each is worth, what mends it, and how it clears."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum


class Component(StrEnum):
    GPU = "gpu"
    NVSWITCH = "nvswitch"
    NIC = "nic"


class Level(StrEnum):
    IGNORE = "ignore"
    WARN = "warn"
    FAIL = "fail"


class Remedy(StrEnum):
    """From the mildest to the strongest."""

    INSPECT = "inspect"
    RESET = "reset"
    REBOOT = "reboot"
    REPLACE = "replace"


class Clears(StrEnum):
    STATE = "when its source does"
    ACCEPT = "when the hardware is back, or on `nodefacts accept`"
    PORT = "after 10 minutes up, or on `nodefacts accept`"
    RESET = "on a reboot, or once the driver asks for no recovery action"
    BOOT = "on a reboot"
    TEN_QUIET_MINUTES = "after 10 quiet minutes"
    QUIET_HOUR = "after a quiet hour"


@dataclass(frozen=True, slots=True)
class Check:
    # A few checks find the level and the remedy in their evidence. For those, these are the usual.
    level: Level
    remedy: Remedy
    clears: Clears
    # The next step, where it is more than the remedy's own.
    advice: str = ""


_FAIL, _WARN = Level.FAIL, Level.WARN
_RESEAT = "have the card reseated at the next maintenance"
_CABLE = "check the cable and the switch's port"

CHECKS = {
    "gpu-lost": Check(_FAIL, Remedy.REBOOT, Clears.STATE),
    "gpu-missing": Check(
        _FAIL,
        Remedy.REBOOT,
        Clears.ACCEPT,
        "drain and power-cycle the node, or run `nodefacts accept` if the GPU was taken out",
    ),
    "recovery-action": Check(_FAIL, Remedy.RESET, Clears.STATE),
    "xid": Check(_FAIL, Remedy.RESET, Clears.RESET),
    "sxid": Check(_FAIL, Remedy.REBOOT, Clears.BOOT),
    "remap-pending": Check(_FAIL, Remedy.RESET, Clears.STATE),
    "remap-failure": Check(_FAIL, Remedy.REPLACE, Clears.STATE),
    "remap-limit": Check(_WARN, Remedy.REPLACE, Clears.STATE, "plan to replace the GPU"),
    "ecc-uncorrected": Check(_FAIL, Remedy.RESET, Clears.STATE),
    "ras-uncorrected": Check(_FAIL, Remedy.RESET, Clears.STATE),
    "sram-threshold": Check(_FAIL, Remedy.REPLACE, Clears.STATE),
    "unrepairable-memory": Check(_FAIL, Remedy.REPLACE, Clears.STATE),
    "retirement-limit": Check(_FAIL, Remedy.REPLACE, Clears.STATE),
    "retirement-pending": Check(
        _WARN, Remedy.RESET, Clears.STATE, "reset the GPU when it is next idle"
    ),
    "slowdown": Check(_WARN, Remedy.INSPECT, Clears.STATE, "check the node's cooling and power"),
    "nvlink-down": Check(
        _FAIL,
        Remedy.RESET,
        Clears.ACCEPT,
        "drain the node and reset its GPUs, or run `nodefacts accept` if it is built that way",
    ),
    "nvlink-errors": Check(
        _WARN, Remedy.INSPECT, Clears.TEN_QUIET_MINUTES, "see `nvidia-smi nvlink -e`"
    ),
    "fabric": Check(_FAIL, Remedy.INSPECT, Clears.STATE, "check the fabric manager and its log"),
    "pcie-replays": Check(_WARN, Remedy.INSPECT, Clears.TEN_QUIET_MINUTES, _RESEAT),
    "pcie-width": Check(_WARN, Remedy.INSPECT, Clears.STATE, _RESEAT),
    "pcie-aer": Check(_WARN, Remedy.INSPECT, Clears.BOOT, "look for AER in the kernel log"),
    "port-down": Check(
        _FAIL, Remedy.INSPECT, Clears.PORT, f"{_CABLE}, or run `nodefacts accept` if it is retired"
    ),
    "port-missing": Check(
        _FAIL,
        Remedy.INSPECT,
        Clears.ACCEPT,
        "see the kernel log for the card, or run `nodefacts accept` if it was taken out",
    ),
    "port-rate": Check(
        _FAIL, Remedy.INSPECT, Clears.ACCEPT, f"{_CABLE}, or run `nodefacts accept` if it is meant"
    ),
    "port-hidden": Check(
        _WARN,
        Remedy.INSPECT,
        Clears.ACCEPT,
        "unless a pod has the adapter or its driver is being upgraded, see the kernel log",
    ),
    "port-flapping": Check(_WARN, Remedy.INSPECT, Clears.QUIET_HOUR, _CABLE),
    "port-symbol-errors": Check(_WARN, Remedy.INSPECT, Clears.QUIET_HOUR, _CABLE),
}
_STEPS = {
    Remedy.INSPECT: "look it up in NVIDIA's Xid catalogue, and see the kernel log",
    Remedy.RESET: "drain the node and reset the GPU",
    Remedy.REBOOT: "drain and reboot the node",
    Remedy.REPLACE: "drain the node and have the GPU replaced",
}


@dataclass(frozen=True, slots=True)
class Fault:
    component: Component
    # A PCI address. An adapter that shows none goes by its name, and a GPU by its index.
    device: str
    check: str
    level: Level
    remedy: Remedy
    detail: str
    # False while the evidence may be passing or old. Such a fault neither raises nor clears.
    is_confirmed: bool = True

    @property
    def next_step(self) -> str:
        if self.level is Level.WARN and self.check in ("xid", "sxid", "recovery-action"):
            return _STEPS[Remedy.INSPECT]
        return CHECKS[self.check].advice or _STEPS[self.remedy]

    @property
    def clears(self) -> Clears:
        if self.check == "xid" and self.remedy is not Remedy.RESET:
            return Clears.BOOT
        return CHECKS[self.check].clears

    def __str__(self) -> str:
        # The detail of a lost GPU names the GPU itself.
        return self.detail if self.check == "gpu-lost" else f"{self.device}: {self.detail}"


@dataclass(frozen=True, slots=True)
class Tuning:
    """What the configuration changes in the tables."""

    disabled: frozenset[str] = frozenset()
    xid_levels: Mapping[int, Level] = field(default_factory=dict)


def fault(
    check: str,
    device: str,
    detail: str,
    component: Component = Component.GPU,
    *,
    is_confirmed: bool = True,
) -> Fault:
    """With the level and the remedy of its check."""
    row = CHECKS[check]
    return Fault(component, device, check, row.level, row.remedy, detail, is_confirmed)


def strength(remedy: Remedy) -> int:
    return list(Remedy).index(remedy)
