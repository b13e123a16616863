"""The labels that say how a node's hardware is."""

from collections.abc import Iterator

from nodefacts_core.health.label_names import HEALTH, RDMA_HEALTH, REMEDY
from nodefacts_core.health.verdicts import Health, Status, Verdict
from nodefacts_core.labelers.base import Keep, Label, LabelerFinding, Subject


def verdicts_by_label(health: Health) -> dict[str, Verdict]:
    both = {HEALTH: health.gpu, RDMA_HEALTH: health.rdma}
    return {label: verdict for label, verdict in both.items() if verdict}


def gpu_health_labels(verdict: Verdict | None) -> Iterator[LabelerFinding]:
    if verdict is None:
        return
    if verdict.status is Status.PENDING:
        yield from (Keep(key, verdict.because) for key in (HEALTH, REMEDY))
        return
    yield Label(HEALTH, verdict.status.value, verdict.because)
    if verdict.remedy:
        yield Label(REMEDY, verdict.remedy.value, verdict.because)


def rdma_health_labels(subject: Subject) -> Iterator[LabelerFinding]:
    if (verdict := subject.health.rdma) is None:
        return
    if verdict.status is Status.PENDING:
        yield Keep(RDMA_HEALTH, verdict.because)
    else:
        yield Label(RDMA_HEALTH, verdict.status.value, verdict.because)
