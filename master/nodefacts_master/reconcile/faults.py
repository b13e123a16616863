"""Each node's present faults: an Event for each new one, and their counts for the metrics."""

from collections import Counter
from collections.abc import Iterator

from nodefacts_core.health.assessment import identity
from nodefacts_core.health.checks import CHECKS, Fault, Level
from nodefacts_core.health.verdicts import Health, Status
from nodefacts_runtime.serving.metrics import Readings

_Identity = tuple[str, str, str]
_MOST_REMEMBERED = 500


class FaultLedger:
    def __init__(self) -> None:
        self.nodes: dict[str, Health] = {}
        # How often each fault has cleared, by node. One that returns is news again.
        self._clearings: dict[str, Counter[_Identity]] = {}
        self._announced: dict[str, set[_Identity]] = {}

    def forget(self, name: str) -> None:
        for known in (self.nodes, self._clearings, self._announced):
            known.pop(name, None)

    def note(self, name: str, health: Health) -> Iterator[tuple[Fault, str]]:
        """The faults that are new, each with a name for this occasion that a restart keeps."""
        self.nodes[name] = health
        assessment = health.assessment
        announced = self._announced.pop(name, set())
        # A fault that cannot be seen for a moment has not cleared.
        if not (assessment.doubts_gpus or assessment.doubts_ports):
            cleared = announced.difference(map(identity, assessment.faults))
            announced -= cleared
            if cleared and len(self._clearings.setdefault(name, Counter())) < _MOST_REMEMBERED:
                self._clearings[name].update(cleared)
        new = [fault for fault in assessment.confirmed if identity(fault) not in announced]
        if len(announced) < _MOST_REMEMBERED:
            announced.update(map(identity, new))
        if announced:
            self._announced[name] = announced
        times = self._clearings.get(name, Counter())
        return ((fault, f"{identity(fault)} {times[identity(fault)]}") for fault in new)

    def by_check(self) -> Readings:
        """Nodes for each check and level. Every series is there from the start, for alerts."""
        counts: dict[tuple[str, ...], float] = {
            (check, level.value): 0 for check in CHECKS for level in (Level.FAIL, Level.WARN)
        }
        for health in list(self.nodes.values()):
            for series in {(one.check, one.level.value) for one in health.assessment.confirmed}:
                counts[series] += 1
        return counts

    def by_status(self) -> Readings:
        counts: dict[tuple[str, ...], float] = {
            (hardware, status.value): 0 for hardware in ("gpu", "rdma") for status in Status
        }
        for health in list(self.nodes.values()):
            for hardware, verdict in (("gpu", health.gpu), ("rdma", health.rdma)):
                if verdict:
                    counts[hardware, verdict.status.value] += 1
        return counts
