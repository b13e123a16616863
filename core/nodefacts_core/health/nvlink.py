"""NVLinks that are down. A GPU is set against its own past and its peers, never its maximum."""

from collections.abc import Collection, Iterator
from statistics import mode

from nodefacts_core.health.baseline import NVIDIA, Baseline
from nodefacts_core.health.checks import Level
from nodefacts_core.health.fabric import is_joining
from nodefacts_core.health.faults import Finding, Weight, finding
from nodefacts_core.health.sections import GpuState
from nodefacts_core.health.waits import Wait

# Cards with two kinds of bridge differ by a whole bridge, which has at least this many links.
_LINKS_OF_A_BRIDGE = 4
# A guest may get a part of a mesh of eight GPUs with six links each, and then its links are uneven.
_LINKS_IN_A_MESH, _MOST_OF_A_PART = 6, 6
_HALF_A_MESH = [4, 4, 5, 5]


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
