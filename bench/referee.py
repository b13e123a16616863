"""What the soak has done to the cluster, against which every change of a Node is judged."""

from dataclasses import dataclass, field

from nodefacts_core.health.acceptance import open_faults
from nodefacts_core.health.label_names import HEALTH, REMEDY
from nodefacts_core.node.model import FALSE, LabelledNode
from nodefacts_core.node.outputs import Kind
from nodefacts_core.node.ownership import stored_health
from nodefacts_core.reconcile.silence import was_silent

# Set together with each hand edit, so that the watch can tell which edits a change holds.
SERIAL = "soak.example.com/edit"
FAULT_TAINT = "example.com/hardware-fault:NoSchedule"
FOREIGN = {
    Kind.LABEL: {"team": "ml", "nvidia.com/gpu.deploy.driver": "false"},
    Kind.ANNOTATION: {"soak.example.com/owner": "someone else"},
    Kind.TAINT: {"soak.example.com/theirs:NoSchedule": "yes"},
}


@dataclass
class Referee:
    # The key of each hand edit, by its serial number.
    edits: list[str] = field(default_factory=list)
    # Keys whose fact or rule has been taken away. None is ever used again.
    retired: set[str] = field(default_factory=set)
    # While etcd is being restored: the Nodes of the backup. What they lack, the restore takes.
    restored: dict[str, LabelledNode] = field(default_factory=dict)
    # The nodes that are broken now, those of them that have been seen as degraded, and all that
    # have ever been broken.
    broken: set[str] = field(default_factory=set)
    shown: set[str] = field(default_factory=set)
    ever_broken: set[str] = field(default_factory=set)
    # The nodes that have failed in such numbers that the brake must hold their marks.
    to_be_held: set[str] = field(default_factory=set)
    # How often a broken node's condition has turned False.
    condemned: int = 0
    violations: list[str] = field(default_factory=list)
    changes: int = 0

    def note_broken(self, name: str) -> None:
        self.broken.add(name)
        self.ever_broken.add(name)

    def note_repaired(self, name: str) -> None:
        self.broken.discard(name)
        self.shown.discard(name)

    def judge(self, before: LabelledNode | None, after: LabelledNode | None) -> None:
        if not (before and after and before.uid == after.uid):
            # A master that has restarted meanwhile has no record to hand on to the new Node.
            self.shown.discard(before.name if before else "")
            return
        self.changes += 1
        self._judge_health(before, after)
        first, last = (int(node.annotations.get(SERIAL, -1)) for node in (before, after))
        # After a relist, one change can hold several edits.
        by_hand = self.edits[first + 1 : last + 1]
        for kind in (Kind.LABEL, Kind.TAINT, Kind.CONDITION):
            had = before.values(kind).keys() & self.restored.get(after.name, before).values(kind)
            for key in had - after.values(kind).keys():
                is_mended = key == REMEDY and after.labels.get(HEALTH) != "degraded"
                is_mended = is_mended or (key == FAULT_TAINT and after.name not in self.shown)
                if key not in self.retired and key not in by_hand and not is_mended:
                    self.violations.append(f"{after.name} lost the {kind.noun} {key} for no cause")
        for kind, pairs in FOREIGN.items():
            for key in pairs:
                if key in before.values(kind) and before.values(kind)[key] != after.values(
                    kind
                ).get(key):
                    self.violations.append(f"{after.name}: someone else's {key} was changed")

    def _judge_health(self, before: LabelledNode, after: LabelledNode) -> None:
        name, health = after.name, after.labels.get(HEALTH)
        # A restore takes the record back to before the fault.
        if self.restored:
            self.shown.discard(name)
        elif name in self.shown and health != "degraded":
            self.violations.append(f"{name} is {health} although it has not been repaired")
        elif name in self.broken and _shows_its_fault(after) and not _shows_its_fault(before):
            self.shown.add(name)
        if _is_marked(after) and name not in self.ever_broken:
            self.violations.append(f"{name} is tainted or False although it was never broken")
        if _is_marked(after) and not _is_marked(before) and name in self.to_be_held:
            self.violations.append(f"{name} is tainted or False although the brake should hold")
        if before.labels.get(HEALTH) == "ok" and was_silent(after):
            self.violations.append(f"{name} was taken for silent although its agent is well")
        self.condemned += _is_false(after) and not _is_false(before)


def _shows_its_fault(node: LabelledNode) -> bool:
    """A card that is unplugged for a moment makes a node degraded too, but it comes back."""
    faults = open_faults(stored_health(node.annotations))
    return any(fault.check in ("xid", "remap-failure") for fault in faults)


def _is_marked(node: LabelledNode) -> bool:
    return _is_false(node) or FAULT_TAINT in node.values(Kind.TAINT)


def _is_false(node: LabelledNode) -> bool:
    return any(condition.status == FALSE for condition in node.conditions.values())
