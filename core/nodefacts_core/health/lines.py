"""The table of the kernel's error lines, other than NVIDIA's numbered Xids and SXids.

Each pattern follows a format string in the driver's source. It is matched at the start of a
message, since other messages of the kernel quote users' text.
"""

from typing import NamedTuple

from nodefacts_core.health.checks import Component

_PCI = r"(?P<device>[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])"
# Some kernels repeat the driver's name, and a RAS event has a number in braces.
_AMDGPU = rf"amdgpu {_PCI}: (?:amdgpu: )?(?:\{{[0-9]+\}} ?)?"
# An error names the function that logged it.
_MLX5 = rf"mlx5_core {_PCI}: (?:\w+:[0-9]+:\(pid [0-9]+\): )?"
_CANNOT_RECOVER = rf" {_PCI}: (?:AER: )?can't recover "


class Line(NamedTuple):
    check: str
    component: Component
    # The group `device` names what the line is about. Without it, the component does.
    patterns: tuple[str, ...]
    # This names the kind of line that says the trouble is over, or that a new attempt begins.
    ended_by: str = ""


# The keys are the values of `kind` in the feature `health.log`.
LINES = {
    "nvidia-start": Line(
        "driver-start", Component.GPU, (rf"NVRM: GPU {_PCI}: RmInitAdapter failed",)
    ),
    "amdgpu-start": Line(
        "driver-start",
        Component.GPU,
        (rf"{_AMDGPU}Fatal error during GPU init",),
        ended_by="amdgpu-started",
    ),
    "amdgpu-ras": Line(
        "ras-uncorrected",
        Component.GPU,
        (
            rf"{_AMDGPU}[Uu]ncorrectable (?:hardware error\(|error detected)",
            # The driver also logs totals of 0.
            rf"{_AMDGPU}(?:socket: [0-9]+, die: [0-9]+,? )?[1-9][0-9]* (?:new )?uncorrectable hard",
        ),
    ),
    # A ring's timeout is a program's error as long as the reset after it works.
    "amdgpu-fatal": Line(
        "amdgpu-fatal",
        Component.GPU,
        (
            rf"{_AMDGPU}(?:GPU reset\([0-9]+\) failed|GPU reset end with ret = -)",
            rf"{_AMDGPU}(?:GPU Recovery Failed|ASIC reset failed|device lost from bus)",
            rf"\[drm[^ ]*(?: \[amdgpu\]\])? (?:\*ERROR\* )?ASIC reset failed .* dev, {_PCI}",
        ),
    ),
    "mlx5-start": Line(
        "driver-start",
        Component.NIC,
        (
            rf"{_MLX5}mlx5_(?:init_one|load_one|pci_init) failed with error code",
            rf"{_MLX5}Firmware over [0-9]+ MS in (?:pre-)?initializing state, aborting",
            rf"{_MLX5}probe with driver mlx5_core failed",
            rf"mlx5_core: probe of {_PCI} failed",
        ),
        ended_by="mlx5-started",
    ),
    "mlx5-fatal": Line(
        "adapter-fatal",
        Component.NIC,
        (
            rf"{_MLX5}(?:Fatal error [0-9]+ detected|device's health compromised)",
            rf"{_MLX5}(?:health recovery (?:failed|flow aborted)|Driver is in error state)",
        ),
        ended_by="mlx5-started",
    ),
    # The kernel logs the first on the port, and the others on the cards below it.
    "aer-port": Line(
        "pcie-fatal", Component.PCIE, (rf"[-\w]+ {_PCI}: (?:AER: )?[Dd]evice recovery failed",)
    ),
    "aer-gpu": Line("pcie-fatal", Component.GPU, (rf"(?:nvidia|amdgpu){_CANNOT_RECOVER}",)),
    "aer-nvswitch": Line("pcie-fatal", Component.NVSWITCH, (f"nvidia-nvswitch{_CANNOT_RECOVER}",)),
    "memory": Line(
        "memory-uncorrected",
        Component.MEMORY,
        (
            r"EDAC (?P<device>MC[0-9]{1,4}): [1-9][0-9]* UE ",
            r"mce: Uncorrected hardware memory error",
            r"Memory failure: 0x[0-9a-f]+: (?:recovery action|already hardware poisoned)",
        ),
    ),
    "nvme": Line(
        "disk-error",
        Component.DISK,
        (
            r"nvme (?P<device>nvme[0-9]{1,4}): (?:controller is down|Device not ready; aborting)",
            r"nvme (?P<device>nvme[0-9]{1,4}): (?:Disabling device|Removing) after \w+ failure",
            r"(?:\w+: )?(?:I/O|critical medium|timeout) error, dev (?P<device>nvme[0-9]{1,4})[nc]",
        ),
    ),
}
# These lines are no faults, and only matter after a line that they end.
ENDINGS = {
    "amdgpu-started": (rf"\[drm\] Initialized amdgpu .* for {_PCI} ",),
    "mlx5-started": (rf"{_MLX5}(?:firmware version: |health recovery succeeded)",),
}
# Every line that matters has one of these words, so the rest of a log costs almost nothing.
KEYWORDS = (
    *("NVRM", "SXid", "amdgpu", "ASIC reset", "mlx5_core", "nvme"),
    *("EDAC MC", "mce: Unc", "Memory failure"),
    *("evice recovery", "can't recover", "Uncorrect", "DPC: containment", "event severity"),
)
