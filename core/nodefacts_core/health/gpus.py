"""Faults of single GPUs: those that are gone, and those that NVML complains of."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import zip_longest

from nodefacts_core.base.text import integer
from nodefacts_core.facts.devices import is_for_nvml, physical_gpus
from nodefacts_core.facts.model import MORE, Code, Facts, Instance, SectionState
from nodefacts_core.health.checks import Component, Fault, Level, Remedy, fault
from nodefacts_core.health.xids import recovery_action

# The elements of `gpu.state` that are a fault when true, with their check and their meaning.
_FLAGS = {
    "ecc_uncorrected": ("ecc-uncorrected", "its memory has had an uncorrectable ECC error"),
    "remap_pending": ("remap-pending", "a bad row of memory waits to be remapped"),
    "remap_failure": ("remap-failure", "a bad row of memory could not be remapped"),
    "remap_limit_near": ("remap-limit", "512 or more rows were remapped for uncorrectable errors"),
    "sram_threshold_exceeded": ("sram-threshold", "its SRAM errors have passed NVIDIA's threshold"),
    "unrepairable_memory": ("unrepairable-memory", "it has memory that cannot be repaired"),
    "retirement_limit_reached": ("retirement-limit", "63 or more pages of memory are retired"),
    "retirement_pending": ("retirement-pending", "a bad page of memory waits to be retired"),
    "nvlink_errors": ("nvlink-errors", "the error counters of its NVLinks are rising"),
    "pcie_replays": ("pcie-replays", "its PCIe link repeats more packets than the standard allows"),
}
_SLOWDOWNS = {"thermal": "heat", "power-brake": "the power brake"}
# Fields of two bits in the fabric's health mask, by their shift. 1 is true, and 2 is false.
_FABRIC_FLAGS = {
    0: "its bandwidth is degraded",
    2: "its routes are being recovered",
    4: "a route is unhealthy",
    6: "it is recovering from an access timeout",
}


def device_of(gpu: Instance) -> str:
    return gpu.get("pci_address") or f"GPU {gpu.get('index', '?')}"


def lost_gpus(facts: Facts) -> Iterator[Fault]:
    """Those on PCI, or in NVML's count, that NVML cannot reach."""
    nvml = facts["gpu.device"]
    if nvml.state is SectionState.ABSENT or (nvml.blind and nvml.code is not Code.NO_DEVICES):
        return
    expected = [gpu.get("address", "?") for gpu in physical_gpus(facts) if is_for_nvml(gpu)]
    seen, lost = facts.instances("gpu.device"), facts.instances("gpu.lost")
    known = {gpu.get("pci_address") for gpu in seen}
    # NVML gives no address for a lost GPU, but it counts them in the order of their addresses.
    unseen = [address for address in expected if address not in known]
    if not known <= set(expected):
        unseen = []
    for number in range(max(len(lost), len(expected) - len(seen))):
        address = unseen[number] if number < len(unseen) else ""
        if number < len(lost):
            yield _lost(lost[number], address)
        else:
            detail = f"NVML sees {len(seen)} of the {len(expected)} GPUs on PCI"
            yield fault("gpu-lost", address or "?", f"{detail}, and not {address or 'all'}")


def _lost(gpu: Instance, address: str) -> Fault:
    detail = f"GPU {gpu.get('index')} is lost ({gpu.get('call')} answered {gpu.get('error')})"
    found = fault("gpu-lost", address or device_of(gpu), detail)
    return replace(found, remedy=Remedy.RESET) if gpu.get("error") == "RESET_REQUIRED" else found


def present_gpus(facts: Facts) -> list[str] | None:
    """Every card, whichever driver has it. None if that is not known now.

    PCI is asked first, since MIG, vfio and a driver's upgrade change nothing there.
    """
    if MORE in facts.unread("gpu.pci") or facts["gpu.pci"].state is SectionState.UNKNOWN:
        return None
    if cards := physical_gpus(facts):
        return [card.get("address", "?") for card in cards]
    if facts["gpu.device"].state is SectionState.UNKNOWN or facts.instances("gpu.lost"):
        return None
    return [device_of(gpu) for gpu in facts.instances("gpu.device")]


def remembered_gpus(before: Mapping[str, int], present: list[str]) -> dict[str, int]:
    """A GPU at a new address takes the place of a missing one, since a reboot may renumber them."""
    missing = sorted(before.keys() - set(present))
    arrived = sorted(set(present) - before.keys())
    after = dict(before)
    for new, old in zip_longest(arrived, missing[: len(arrived)]):
        after[new] = after.pop(old, 0)
    return after


def missing_gpus(remembered: Mapping[str, int], present: list[str]) -> Iterator[Fault]:
    detail = f"the node has {len(present)} of the {len(remembered)} GPUs that it once had"
    for address in sorted(remembered.keys() - set(present)):
        yield fault("gpu-missing", address, detail)


def state_faults(facts: Facts) -> Iterator[Fault]:
    fabrics = {fabric.get("index"): fabric for fabric in facts.instances("gpu.fabric")}
    for gpu in facts.instances("gpu.state"):
        device = device_of(gpu)
        if number := integer(gpu.get("recovery_action", "")):
            (level, remedy), words = recovery_action(number)
            detail = f"the driver asks for {words}"
            yield Fault(Component.GPU, device, "recovery-action", level, remedy, detail)
        for element, (check, detail) in _FLAGS.items():
            if gpu.get(element) == "true":
                yield fault(check, device, detail)
        if reason := gpu.get("slowdown"):
            cause = _SLOWDOWNS.get(reason, "its hardware")
            yield fault("slowdown", device, f"its clocks keep being slowed by {cause}")
        if fabric := fabrics.get(gpu.get("index")):
            for found in _fabric_faults(device, fabric, gpu):
                yield replace(found, is_confirmed=gpu.get("settling") != "true")


def _fabric_faults(device: str, fabric: Instance, gpu: Instance) -> Iterator[Fault]:
    state, status = fabric.get("state"), fabric.get("status", "SUCCESS")
    if state == "not-started":
        yield fault("fabric", device, "it has not begun to join the NVLink fabric")
    elif state == "in-progress":
        found = fault("fabric", device, "it is still joining the NVLink fabric")
        yield replace(found, level=Level.WARN)
    elif state == "completed" and status not in ("SUCCESS", "NOT_SUPPORTED"):
        yield fault("fabric", device, f"joining the NVLink fabric failed with {status}")
    elif state == "completed":
        mask = integer(gpu.get("fabric_health_mask", "")) or 0
        complaints = [words for shift, words in _FABRIC_FLAGS.items() if (mask >> shift) & 3 == 1]
        # 0 is "not supported", 1 is "none", and each higher number is a kind of mistake.
        if (mask >> 8) & 0xF > 1:
            complaints.append("it is configured wrongly")
        if complaints:
            yield fault("fabric", device, f"in the NVLink fabric, {' and '.join(complaints)}")
