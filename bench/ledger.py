"""What the soak has done to the cluster, against which every change of a Node is judged."""

from dataclasses import dataclass, field

from nodefacts_core.labelers.health import HEALTH, REMEDY
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import Kind

# Set together with each hand edit, so that the watch can tell which edits a change holds.
SERIAL = "soak.example.com/edit"
FOREIGN = {
    Kind.LABEL: {"team": "ml", "nvidia.com/gpu.deploy.driver": "false"},
    Kind.ANNOTATION: {"soak.example.com/owner": "someone else"},
    Kind.TAINT: {"soak.example.com/theirs:NoSchedule": "yes"},
}


@dataclass
class Ledger:
    # The key of each hand edit, by its serial number.
    edits: list[str] = field(default_factory=list)
    # Keys whose fact or rule has been taken away. None is ever used again.
    retired: set[str] = field(default_factory=set)
    # While etcd is being restored: the Nodes of the backup. What they lack, the restore takes.
    restored: dict[str, LabelledNode] = field(default_factory=dict)
    violations: list[str] = field(default_factory=list)
    changes: int = 0

    def judge(self, before: LabelledNode | None, after: LabelledNode | None) -> None:
        if not (before and after and before.uid == after.uid):
            return
        self.changes += 1
        first, last = (int(node.annotations.get(SERIAL, -1)) for node in (before, after))
        # After a relist, one change can hold several edits.
        by_hand = self.edits[first + 1 : last + 1]
        for kind in (Kind.LABEL, Kind.TAINT):
            had = before.values(kind).keys() & self.restored.get(after.name, before).values(kind)
            for key in had - after.values(kind).keys():
                is_mended = key == REMEDY and after.labels.get(HEALTH) != "degraded"
                if key not in self.retired and key not in by_hand and not is_mended:
                    self.violations.append(f"{after.name} lost the {kind.noun} {key} for no cause")
        for kind, pairs in FOREIGN.items():
            for key in pairs:
                if key in before.values(kind) and before.values(kind)[key] != after.values(
                    kind
                ).get(key):
                    self.violations.append(f"{after.name}: someone else's {key} was changed")
