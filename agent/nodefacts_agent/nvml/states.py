"""What one reading says of a GPU's health, as states. Counters never leave the node."""

from nodefacts_agent.nvml.reading import NvmlDevice
from nodefacts_agent.sources.base import text

# NVIDIA's criteria for returning a GPU.
_MOST_RETIRED_PAGES = 63
_MOST_REMAPPED_ROWS = 512
_RESET = 1


def states_of(device: NvmlDevice) -> dict[str, str]:
    """The elements of `gpu.state` that need no history. An unsupported one is left out."""
    flags = {
        "sram_threshold_exceeded": device.sram_threshold_exceeded,
        "unrepairable_memory": device.unrepairable_memory,
    }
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
    return {
        **{name: text(flag) for name, flag in flags.items() if flag is not None},
        **{name: str(number) for name, number in numbers.items() if number is not None},
    }


def recovery_action(device: NvmlDevice) -> int | None:
    """A GPU that must be reset may say so by refusing calls, this one among them."""
    if not device.recovery_action and "RESET_REQUIRED" in device.errors.values():
        return _RESET
    return device.recovery_action
