"""Which labels are protected, and the record of that on a Node.

The record serves the admission policy, which can read only the Node, and a later master, which has
never seen the old configuration. A Node with the default protection carries none.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache

from nodefacts_core.config.cluster import DEFAULT_PROTECTED
from nodefacts_core.kube.syntax import prefixed
from nodefacts_core.node.outputs import Origin, label_key
from nodefacts_core.node.ownership import PROTECTED, SELECTED, read_ownership

DEFAULT_LABELS = frozenset(map(prefixed, DEFAULT_PROTECTED))


@dataclass(frozen=True, slots=True)
class Protection:
    # Keys and globs, from brake.protectedLabels.
    patterns: tuple[str, ...] = DEFAULT_PROTECTED
    # For each label that some DaemonSet reads, the name of one. None if they cannot be listed.
    daemon_sets: Mapping[str, str] | None = field(default_factory=dict)

    def lists(self, label: str) -> bool:
        return _matches(label, self.patterns)

    def reason(self, label: str, annotations: Mapping[str, str]) -> str:
        """Says what protects a label on the Node with these annotations, if anything does."""
        if self.daemon_sets and label in self.daemon_sets:
            return f"DaemonSet {self.daemon_sets[label]} selects on it"
        if self.lists(label):
            return "brake.protectedLabels covers it"
        if read_ownership(annotations).producer_of(label_key(label)).origin is Origin.TOPOLOGY:
            return "the label gives the node's position in the network"
        if label in _listed_on(annotations):
            return "brake.protectedLabels covered it before the last edit"
        if self.daemon_sets is None:
            return "DaemonSets cannot be listed, so any of them may select on it"
        return ""

    def records(
        self,
        owned: Collection[str],
        undecided: Collection[str],
        annotations: Mapping[str, str],
        of_topology: Collection[str],
    ) -> dict[str, str | None]:
        """The annotations for a Node's owned labels.

        An `undecided` label keeps the protection that it had, so that one edit cannot both
        unprotect a label and remove it.
        """
        listed = usual = DEFAULT_LABELS.intersection(owned)
        if self.patterns != DEFAULT_PROTECTED:
            listed = frozenset(filter(self.lists, owned))
        listed |= _listed_on(annotations).intersection(owned).intersection(undecided)
        listed = listed.union(of_topology)
        records = {PROTECTED: None if listed == usual else ",".join(sorted(listed))}
        if self.daemon_sets is not None:
            selected = {label for label in self.daemon_sets if label in owned} - listed
            records[SELECTED] = ",".join(sorted(selected)) or None
        return records


def _listed_on(annotations: Mapping[str, str]) -> frozenset[str]:
    if PROTECTED in annotations:
        return frozenset(annotations[PROTECTED].split(","))
    return DEFAULT_LABELS


@lru_cache(maxsize=8192)
def _matches(label: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(label, prefixed(pattern)) for pattern in patterns)
