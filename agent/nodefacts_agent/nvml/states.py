"""What one reading says of a GPU's health, as states. Counters never leave the node."""

from nodefacts_agent.nvml.reading import NvmlDevice
from nodefacts_agent.sources.base import text

# NVIDIA's criteria for returning a GPU.
_MOST_RETIRED_PAGES = 63
_MOST_REMAPPED_ROWS = 512
_RESET = 1
_FABRIC_HEALTH = {1: "healthy", 2: "unhealthy", 3: "limited"}
_IN_A_GUEST = {1: "pass-through", 2: "vgpu"}


def states_of(device: NvmlDevice) -> dict[str, str]:
    """The elements of `gpu.state` that need no history. An unsupported one is left out."""
    flags = {
        "sram_threshold_exceeded": device.sram_threshold_exceeded,
        "unrepairable_memory": device.unrepairable_memory,
        "inforom_corrupt": device.inforom_corrupt,
    }
    if repairs := {device.channel_repair_pending, device.tpc_repair_pending} - {None}:
        flags["repair_pending"] = True in repairs
    if device.ecc_uncorrected is not None:
        flags["ecc_uncorrected"] = device.ecc_uncorrected > 0
    if rows := device.remapped_rows:
        flags["remap_pending"], flags["remap_failure"] = rows.pending, rows.failure
        flags["remap_limit_near"] = rows.uncorrectable >= _MOST_REMAPPED_ROWS
    if pages := device.retired_pages:
        retired = pages.single_bit + pages.double_bit
        flags["retirement_pending"] = pages.pending
        flags["retirement_limit_reached"] = retired >= _MOST_RETIRED_PAGES

    numbers = {"recovery_action": recovery_action(device)}
    if "nvmlDeviceGetNvLinkState" not in device.errors:
        numbers["nvlinks_up"] = device.nvlinks
    if device.fabric and device.fabric.health_mask:
        numbers["fabric_health_mask"] = device.fabric.health_mask
    if device.pcie:
        numbers["link_width"], numbers["max_link_width"] = device.pcie.width, device.pcie.max_width
    words = {
        "fabric_health": _FABRIC_HEALTH.get(device.fabric.health_summary if device.fabric else 0),
        "virtualization": _IN_A_GUEST.get(device.virtualization or 0),
        "host_link": "c2c" if device.c2c else None,
    }
    return {
        **{name: word for name, word in words.items() if word},
        **{name: text(flag) for name, flag in flags.items() if flag is not None},
        **{name: str(number) for name, number in numbers.items() if number is not None},
    }


def recovery_action(device: NvmlDevice) -> int | None:
    """A GPU that must be reset may say so by refusing calls, this one among them."""
    if not device.recovery_action and "RESET_REQUIRED" in device.errors.values():
        return _RESET
    return device.recovery_action
