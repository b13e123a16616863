"""NVLinks and their fabric. A GPU is set against its own past and its peers, never its maximum."""

from collections import Counter
from collections.abc import Collection, Iterator

from nodefacts_core.health.baseline import NVIDIA, Baseline
from nodefacts_core.health.checks import Level
from nodefacts_core.health.faults import Finding, Weight, finding
from nodefacts_core.health.sections import GpuState
from nodefacts_core.health.waits import Wait

# These are fields of two bits in the fabric's health mask, by their shift. 1 is true, 2 is false.
_LASTING = {0: "its bandwidth is degraded", 4: "a route is unhealthy"}
_RECOVERIES = {2: "its routes are being recovered", 6: "it is recovering from an access timeout"}


def is_joining(gpu: GpuState) -> bool:
    return gpu.fabric is not None and gpu.fabric.state == "in-progress"


class Links:
    """The links of the GPUs on which nobody has turned them off on purpose."""

    def __init__(self, gpus: Collection[GpuState], has_switches: bool) -> None:
        # The switches of a rack such as the NVL72 are not on the node's PCI bus.
        in_fabric = any(gpu.fabric and gpu.fabric.state == "completed" for gpu in gpus)
        self._has_switches = has_switches or in_fabric
        # MIG turns a GPU's links off. Without a switch, each link ends at another GPU.
        if any(gpu.has_mig for gpu in gpus) and not self._has_switches:
            gpus = ()
        self._gpus = [gpu for gpu in gpus if gpu.nvlinks is not None and not gpu.has_mig]
        self.up = {gpu.device: gpu.nvlinks or 0 for gpu in self._gpus}
        sizes = Counter(gpu.model for gpu in self._gpus)
        alike = Counter((gpu.model, self.up[gpu.device]) for gpu in self._gpus)
        # This is the number of links that more than half of a model's GPUs have.
        self._usual = {model: up for (model, up), size in alike.items() if size > sizes[model] / 2}

    def faults(self, baseline: Baseline) -> Iterator[tuple[GpuState, Finding]]:
        remembered, usual = baseline.of(NVIDIA), {} if baseline.is_accepted else self._usual
        for gpu in self._gpus:
            up, had = self.up[gpu.device], remembered.get(gpu.device, 0)
            peers_have = usual.get(gpu.model, 0)
            if up < had:
                detail = f"{up} of the {had} NVLinks that it once had are up"
            # Where there are no switches, a card without any link just has no bridge.
            elif up < peers_have and (up > 0 or self._has_switches):
                detail = f"{up} NVLinks are up, and {peers_have} on most of the node's GPUs"
            else:
                continue
            weight = Weight.HINT if is_joining(gpu) else Weight.FIRM
            found = finding(NVIDIA, "nvlink-down", gpu.device, detail, weight)
            yield gpu, found.changed(wait=Wait.POLL)


def fabric_faults(gpu: GpuState) -> Iterator[Finding]:
    def found(detail: str) -> Finding:
        return finding(NVIDIA, "fabric", gpu.device, detail).changed(wait=Wait.POLL)

    def complaints(fields: dict[int, str]) -> list[str]:
        return [words for shift, words in fields.items() if (mask >> shift) & 3 == 1]

    if gpu.fabric is None:
        return
    state, status, mask = gpu.fabric
    if state == "not-started":
        yield found("it has not begun to join the NVLink fabric")
    elif state == "in-progress":
        joining = found("it is still joining the NVLink fabric")
        yield joining.changed(subject="joining", level=Level.WARN)
    elif state == "completed" and status not in ("SUCCESS", "NOT_SUPPORTED"):
        yield found(f"joining the NVLink fabric failed with {status}")
    elif state == "completed":
        lasting = complaints(_LASTING)
        # 0 is "not supported", 1 is "none", and each higher number is a kind of mistake.
        if (mask >> 8) & 0xF > 1:
            lasting.append("it is configured wrongly")
        if lasting:
            yield found(f"in the NVLink fabric, {' and '.join(lasting)}")
        # The fabric does this by itself, on every GPU of a rack at once.
        if recoveries := complaints(_RECOVERIES):
            recovering = found(f"in the NVLink fabric, {' and '.join(recoveries)}")
            yield recovering.changed(subject="recovery", wait=Wait.TRAINING)
