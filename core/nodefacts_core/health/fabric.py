"""Whether each GPU has joined its NVLink fabric, and how it fares there."""

from collections.abc import Collection, Iterator

from nodefacts_core.health.baseline import NVIDIA
from nodefacts_core.health.checks import Level
from nodefacts_core.health.faults import Finding, finding
from nodefacts_core.health.sections import Fabric, GpuState
from nodefacts_core.health.waits import Wait

# These are fields of two bits in the fabric's health mask, by their shift. 1 is true, 2 is false.
_LASTING = {0: "its bandwidth is degraded", 4: "a route is unhealthy"}
# These two are true at 2. They are of the rack's management, and the GPU may still run jobs.
_NOTICES = {12: "it has no partition", 14: "the fabric manager is disconnected"}
_RECOVERIES = {2: "its routes are being recovered", 6: "it is recovering from an access timeout"}


def is_joining(gpu: GpuState) -> bool:
    return gpu.fabric is not None and gpu.fabric.state == "in-progress"


def fabric_faults(
    gpus: Collection[GpuState], has_switches: bool
) -> Iterator[tuple[GpuState, Finding]]:
    joined = (gpu.fabric for gpu in gpus if gpu.fabric and gpu.fabric.state == "completed")
    has_fabric = has_switches or any(fabric.status == "SUCCESS" for fabric in joined)
    for gpu in gpus:
        if gpu.fabric is None:
            continue
        if gpu.fabric.state == "completed" and gpu.fabric.status == "SUCCESS":
            yield from ((gpu, found) for found in _inside_the_fabric(gpu.device, gpu.fabric))
        elif found := _outside_the_fabric(gpu, gpu.fabric, has_fabric):
            yield gpu, found


def _fabric_finding(device: str, detail: str) -> Finding:
    return finding(NVIDIA, "fabric", device, detail).changed(wait=Wait.POLL)


def _outside_the_fabric(gpu: GpuState, fabric: Fabric, has_fabric: bool) -> Finding | None:
    # The driver suspends the joining of a GPU with MIG, which needs no fabric.
    if fabric.state == "not-started" and not gpu.has_mig:
        return _fabric_finding(gpu.device, "it has not begun to join the NVLink fabric")
    if fabric.state == "in-progress" and not gpu.has_mig:
        detail = "it is still joining the NVLink fabric, so CUDA cannot start on it"
        return _fabric_finding(gpu.device, detail).changed(subject="joining")
    if fabric.state != "completed":
        return None
    if fabric.status != "NOT_SUPPORTED":
        return _fabric_finding(gpu.device, f"joining the NVLink fabric failed with {fabric.status}")
    # The driver says this of a degraded GPU. It fails where something shows that a fabric exists.
    found = _fabric_finding(gpu.device, "the driver has left it out of the NVLink fabric")
    return found if has_fabric else found.changed(level=Level.WARN)


def _inside_the_fabric(device: str, fabric: Fabric) -> Iterator[Finding]:
    def complaints(fields: dict[int, str], value: int) -> list[str]:
        mask = fabric.health_mask
        return [words for shift, words in fields.items() if (mask >> shift) & 3 == value]

    def found(words: list[str]) -> Finding:
        return _fabric_finding(device, f"in the NVLink fabric, {' and '.join(words)}")

    lasting, recoveries = complaints(_LASTING, 1), complaints(_RECOVERIES, 1)
    notices = complaints(_NOTICES, 2)
    # 0 is "not supported", 1 is "none", and each higher number is a kind of mistake.
    if (fabric.health_mask >> 8) & 0xF > 1:
        lasting.append("it is configured wrongly")
    # The summary only counts where the mask does not say what is behind it.
    if fabric.health == "unhealthy" and not (lasting or recoveries or notices):
        lasting.append("the driver calls it unhealthy")
    if fabric.health == "limited" and not (lasting or recoveries):
        notices.append("its capacity is limited")
    if lasting:
        yield found(lasting)
    # The fabric does this by itself, on every GPU of a rack at once.
    if recoveries:
        yield found(recoveries).changed(subject="recovery", wait=Wait.TRAINING)
    if notices:
        yield found(notices).changed(subject="notice", level=Level.WARN)
