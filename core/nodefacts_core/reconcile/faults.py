"""Which of a node's faults have had their Event, so that each gets one."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from nodefacts_core.health.assessment import Assessment, identity
from nodefacts_core.health.checks import Fault

_Identity = tuple[str, str, str]
_MOST_REMEMBERED = 500


class AnnouncedFaults(NamedTuple):
    present: frozenset[_Identity] = frozenset()
    # How often each fault has cleared. One that returns is news again.
    clearings: Mapping[_Identity, int] = {}

    def news_in(self, assessment: Assessment) -> list[Fault]:
        return [fault for fault in assessment.confirmed if identity(fault) not in self.present]

    def occasion(self, fault: Fault) -> str:
        """A name for this time that the fault has come, which a restart keeps."""
        return f"{identity(fault)} {self.clearings.get(identity(fault), 0)}"

    def after(self, assessment: Assessment) -> "AnnouncedFaults":
        present, clearings = self.present, self.clearings
        if not (present or assessment.faults):
            return self
        # A fault that cannot be seen for a moment has not cleared.
        if not (assessment.doubts_gpus or assessment.doubts_ports):
            cleared = present.difference(map(identity, assessment.faults))
            present -= cleared
            if len(clearings) < _MOST_REMEMBERED:
                clearings = Counter(clearings) + Counter(cleared)
        if len(present) < _MOST_REMEMBERED:
            present = present.union(map(identity, assessment.confirmed))
        return AnnouncedFaults(present, clearings)
