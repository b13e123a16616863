"""The table of checks: the evidence for each, what it is worth, what mends it and how it clears."""

from dataclasses import dataclass
from enum import StrEnum


class Component(StrEnum):
    GPU = "gpu"
    NVSWITCH = "nvswitch"
    NIC = "nic"
    # These four only ever warn, since no label stands for them. PCIE is a port of a bridge.
    MACHINE = "machine"
    MEMORY = "memory"
    DISK = "disk"
    PCIE = "pcie"


class Level(StrEnum):
    IGNORE = "ignore"
    WARN = "warn"
    FAIL = "fail"


class Remedy(StrEnum):
    """The members go from the mildest to the strongest."""

    INSPECT = "inspect"
    RESET = "reset"
    REBOOT = "reboot"
    REPLACE = "replace"


class Clears(StrEnum):
    STATE = "when the device no longer shows the error, or is replaced"
    ACCEPT = "when the hardware is back, or when you run `nodefacts accept`"
    PORT = "when the port has been up for 10 minutes, or when you run `nodefacts accept`"
    RESET = "on a reboot, a reload of the driver, or a reset that the driver has asked for"
    BOOT = "on a reboot"
    WORKS = "when the card works again, or on a reboot"
    REPLACED = "when the card is replaced"
    EXPECTED = "when the hardware is as expected, or the key `expect` is corrected"
    TEN_QUIET_MINUTES = "after 10 minutes without the error"
    QUIET_HOUR = "after an hour without the error"


_QUIET_SECONDS = {Clears.PORT: 600, Clears.TEN_QUIET_MINUTES: 600, Clears.QUIET_HOUR: 3600}


@dataclass(frozen=True, slots=True)
class Check:
    # A few checks find the level and the remedy in their evidence. For those, these are the usual.
    level: Level
    remedy: Remedy
    clears: Clears
    # The next step, where it is more than the remedy's own.
    advice: str = ""
    # The element of `gpu.state` or `health.port` that is this fault when true, and its meaning.
    flag: str = ""
    words: str = ""
    # A fault keeps its first detail, since the evidence changes all the time and would cost writes.
    keeps_detail: bool = False

    @property
    def quiet_seconds(self) -> int:
        """The device must read clean for this long before the fault closes."""
        return _QUIET_SECONDS.get(self.clears, 0)

    @property
    def is_of_baseline(self) -> bool:
        return self.clears in (Clears.ACCEPT, Clears.PORT)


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
    "driver-start": Check(_FAIL, Remedy.REBOOT, Clears.WORKS),
    "amdgpu-fatal": Check(_FAIL, Remedy.REBOOT, Clears.BOOT),
    "adapter-fatal": Check(_FAIL, Remedy.REBOOT, Clears.WORKS),
    "pcie-fatal": Check(_FAIL, Remedy.REBOOT, Clears.BOOT),
    "repeated-fault": Check(_FAIL, Remedy.REPLACE, Clears.REPLACED),
    "unexpected": Check(_FAIL, Remedy.INSPECT, Clears.EXPECTED),
    "memory-uncorrected": Check(
        _WARN,
        Remedy.INSPECT,
        Clears.BOOT,
        "find the memory module in the kernel log or in the BMC's log",
    ),
    "disk-error": Check(
        _WARN, Remedy.INSPECT, Clears.BOOT, "see `nvme smart-log` and the kernel log"
    ),
    "remap-pending": Check(
        _FAIL,
        Remedy.RESET,
        Clears.STATE,
        flag="remap_pending",
        words="a bad row of memory waits to be remapped",
    ),
    "repair-pending": Check(
        _FAIL,
        Remedy.RESET,
        Clears.STATE,
        flag="repair_pending",
        words="a bad memory channel or TPC waits to be repaired",
    ),
    "remap-failure": Check(
        _FAIL,
        Remedy.REPLACE,
        Clears.STATE,
        flag="remap_failure",
        words="a bad row of memory could not be remapped",
    ),
    "remap-limit": Check(
        _WARN,
        Remedy.REPLACE,
        Clears.STATE,
        "plan to replace the GPU",
        flag="remap_limit_near",
        words="512 or more rows were remapped for uncorrectable errors",
    ),
    "ecc-uncorrected": Check(
        _FAIL,
        Remedy.RESET,
        Clears.STATE,
        flag="ecc_uncorrected",
        words="its memory has had an uncorrectable ECC error",
    ),
    # The count is the driver's running total, which no reset of the GPU clears.
    "ras-uncorrected": Check(_FAIL, Remedy.REBOOT, Clears.STATE),
    "sram-threshold": Check(
        _FAIL,
        Remedy.REPLACE,
        Clears.STATE,
        flag="sram_threshold_exceeded",
        words="its SRAM errors have passed NVIDIA's threshold",
    ),
    "unrepairable-memory": Check(
        _FAIL,
        Remedy.REPLACE,
        Clears.STATE,
        flag="unrepairable_memory",
        words="it has memory that cannot be repaired",
    ),
    "retirement-limit": Check(
        _FAIL,
        Remedy.REPLACE,
        Clears.STATE,
        flag="retirement_limit_reached",
        words="63 or more pages of memory are retired",
    ),
    "retirement-pending": Check(
        _WARN,
        Remedy.RESET,
        Clears.STATE,
        "reset the GPU when it is next idle",
        flag="retirement_pending",
        words="a bad page of memory waits to be retired",
    ),
    "inforom": Check(
        _WARN,
        Remedy.INSPECT,
        Clears.STATE,
        "ask the vendor to flash the infoROM again",
        flag="inforom_corrupt",
        words="its infoROM is corrupt",
    ),
    "slowdown": Check(
        _WARN, Remedy.INSPECT, Clears.STATE, "check the node's cooling and power", keeps_detail=True
    ),
    "nvlink-down": Check(
        _FAIL,
        Remedy.RESET,
        Clears.ACCEPT,
        "drain the node and reset its GPUs, or run `nodefacts accept` if the machine is built "
        "with fewer NVLinks",
    ),
    "nvlink-errors": Check(
        _WARN,
        Remedy.INSPECT,
        Clears.TEN_QUIET_MINUTES,
        "see `nvidia-smi nvlink -e`",
        flag="nvlink_errors",
        words="the error counters of its NVLinks are rising",
    ),
    "fabric": Check(_FAIL, Remedy.INSPECT, Clears.STATE, "check the fabric manager and its log"),
    "pcie-replays": Check(
        _WARN,
        Remedy.INSPECT,
        Clears.TEN_QUIET_MINUTES,
        _RESEAT,
        flag="pcie_replays",
        words="its PCIe link repeats more packets than the standard allows",
    ),
    "pcie-width": Check(_WARN, Remedy.INSPECT, Clears.STATE, _RESEAT),
    "pcie-speed": Check(_WARN, Remedy.INSPECT, Clears.STATE, _RESEAT),
    "pcie-aer": Check(_WARN, Remedy.INSPECT, Clears.BOOT, "look for AER in the kernel log"),
    "port-down": Check(
        _FAIL,
        Remedy.INSPECT,
        Clears.PORT,
        f"{_CABLE}, or run `nodefacts accept` if the port is no longer used",
        keeps_detail=True,
    ),
    "port-missing": Check(
        _FAIL,
        Remedy.INSPECT,
        Clears.ACCEPT,
        "see the kernel log for the card, or run `nodefacts accept` if the card was taken out",
    ),
    "port-rate": Check(
        _FAIL,
        Remedy.INSPECT,
        Clears.ACCEPT,
        f"{_CABLE}, or run `nodefacts accept` if the lower rate is intended",
    ),
    "port-hidden": Check(
        _WARN,
        Remedy.INSPECT,
        Clears.ACCEPT,
        "see the kernel log, unless a pod is using the adapter or its driver is being upgraded",
    ),
    "port-flapping": Check(
        _WARN,
        Remedy.INSPECT,
        Clears.QUIET_HOUR,
        _CABLE,
        flag="flapping",
        words="has gone down three times in a day",
    ),
    "port-symbol-errors": Check(
        _WARN,
        Remedy.INSPECT,
        Clears.QUIET_HOUR,
        _CABLE,
        flag="symbol_errors",
        words="has had over 120 symbol errors in an hour",
    ),
}
NEXT_STEPS = {
    Remedy.INSPECT: "look the Xid up in NVIDIA's Xid catalogue, and see the kernel log",
    Remedy.RESET: "drain the node and reset the GPU",
    Remedy.REBOOT: "drain and reboot the node",
    Remedy.REPLACE: "drain the node and have the GPU replaced",
}


def strength(remedy: Remedy) -> int:
    return list(Remedy).index(remedy)
