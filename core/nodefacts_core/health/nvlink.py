"""NVLinks and their fabric. A GPU is set against its own past and its peers, never its maximum."""

from collections.abc import Collection, Iterator
from statistics import mode

from nodefacts_core.health.baseline import NVIDIA, Baseline
from nodefacts_core.health.checks import Level
from nodefacts_core.health.faults import Finding, Weight, finding
from nodefacts_core.health.sections import Fabric, GpuState
from nodefacts_core.health.waits import Wait

# These are fields of two bits in the fabric's health mask, by their shift. 1 is true, 2 is false.
_LASTING = {0: "its bandwidth is degraded", 4: "a route is unhealthy"}
# These two are true at 2. They are of the rack's management, and the GPU may still run jobs.
_NOTICES = {12: "it has no partition", 14: "the fabric manager is disconnected"}
_RECOVERIES = {2: "its routes are being recovered", 6: "it is recovering from an access timeout"}
# Cards with two kinds of bridge differ by a whole bridge, which has at least this many links.
_LINKS_OF_A_BRIDGE = 4
# A guest may get a part of a mesh of eight GPUs with six links each, and then its links are uneven.
_LINKS_IN_A_MESH, _MOST_OF_A_PART = 6, 6
_HALF_A_MESH = [4, 4, 5, 5]


def is_joining(gpu: GpuState) -> bool:
    return gpu.fabric is not None and gpu.fabric.state == "in-progress"


class Links:
    """The links of the GPUs on which nobody has turned them off on purpose."""

    def __init__(self, gpus: Collection[GpuState], has_switches: bool, is_guest: bool) -> None:
        self._is_guest, self._is_whole_board = is_guest, has_switches and not is_guest
        # The switches of a rack such as the NVL72 are not on the node's PCI bus.
        in_fabric = any(gpu.fabric and gpu.fabric.state == "completed" for gpu in gpus)
        self._has_switches = has_switches or in_fabric
        # MIG turns a GPU's links off. Without a switch, each link ends at another GPU.
        if any(gpu.has_mig for gpu in gpus) and not self._has_switches:
            gpus = ()
        self._gpus = [gpu for gpu in gpus if gpu.nvlinks is not None and not gpu.has_mig]
        self.up = {gpu.device: gpu.nvlinks or 0 for gpu in self._gpus}

    def _expected_by_twins(self, gpu: GpuState) -> int:
        """Returns the links that the like GPUs of the node show that this one should have."""
        twins = [self.up[twin.device] for twin in self._gpus if twin.model == gpu.model]
        up, best = self.up[gpu.device], max(twins)
        # Bridges join cards in pairs, so they cannot leave an odd number of cards linked.
        linked = sum(up > 0 for up in twins)
        if self._has_switches or (up == 0 and linked > 1 and linked % 2):
            return best
        may_be_a_part = (
            self._is_guest and len(twins) <= _MOST_OF_A_PART and best <= _LINKS_IN_A_MESH
        )
        # Otherwise a card without any link just has no bridge.
        if up == 0 or may_be_a_part or sorted(twins) == _HALF_A_MESH:
            return 0
        if best - up < _LINKS_OF_A_BRIDGE:
            return best
        usual = mode(twins)
        return usual if twins.count(usual) > len(twins) / 2 else 0

    def _are_all_down(self) -> bool:
        return self._has_switches and len(self.up) > 1 and not any(self.up.values())

    def faults(self, baseline: Baseline) -> Iterator[tuple[GpuState, Finding]]:
        remembered = baseline.of(NVIDIA)
        for gpu in self._gpus:
            up, had = self.up[gpu.device], remembered.get(gpu.device, 0)
            is_sure = True
            peers_have = 0 if baseline.is_accepted else self._expected_by_twins(gpu)
            if up < had:
                detail = f"{up} of the {had} NVLinks that it once had are up"
            elif up < peers_have:
                is_usual = list(self.up.values()).count(peers_have) > len(self.up) / 2
                peers = "most" if is_usual else "others"
                detail = f"{up} NVLinks are up, and {peers_have} on {peers} of the node's GPUs"
            elif self._are_all_down() and not baseline.is_accepted:
                detail = "no NVLink of any GPU is up, although the node has NVSwitches"
                # Elsewhere the links may be off on purpose, or the switches may serve other cards.
                is_sure = self._is_whole_board and ("SXM" in gpu.model or gpu.fabric is not None)
            else:
                continue
            weight = Weight.FIRM if is_sure and not is_joining(gpu) else Weight.HINT
            found = finding(NVIDIA, "nvlink-down", gpu.device, detail, weight)
            yield gpu, found.changed(wait=Wait.POLL, level=Level.FAIL if is_sure else Level.WARN)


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
