"""NVIDIA's GPUs as one labeler."""

from collections.abc import Iterator

from nodefacts_core.base.errors import Problem
from nodefacts_core.facts.catalog import NVML_FEATURES
from nodefacts_core.facts.model import Facts, SectionState, unknown
from nodefacts_core.labelers.base import Deadline, Label, LabelerFinding, Subject, built_in_keys
from nodefacts_core.labelers.nvidia.node_wide import NVML_PREFIXES
from nodefacts_core.labelers.nvidia.state import (
    Grace,
    choose_config,
    gpu_labels,
    grace,
    tegra_marker,
)
from nodefacts_core.node.model import CLIQUE


def nvidia_labels(subject: Subject) -> Iterator[LabelerFinding]:
    facts, labels, deadline = subject.facts, subject.labels, subject.owned.grace_deadline
    config, config_error = choose_config(subject.gpu_configs, subject.config, labels)
    nvml, period = facts["gpu.device"], Grace()
    if nvml.state is SectionState.UNKNOWN and not config.vfio:
        has_labels = any(key.name in labels for key in built_in_keys(subject.owned, NVML_PREFIXES))
        period = grace(
            facts, labels, has_labels, deadline, subject.config.grace_period, subject.now
        )
        if not period.withdrawn and deadline is not None and subject.now >= deadline:
            # Old facts must not bring back some labels while the gate holds the others.
            blind = unknown(nvml.reason, pending=nvml.pending, code=nvml.code)
            facts = Facts(facts | dict.fromkeys(NVML_FEATURES, blind))
    yield from tegra_marker(facts)
    if period.deadline is not None:
        yield Deadline(period.deadline)
    for finding in gpu_labels(facts, config, config_error, period.withdrawn, subject.health):
        if isinstance(finding, Label) and finding.key == CLIQUE:
            yield from _shared_clique(finding, subject)
        else:
            yield finding


def _shared_clique(ours: Label, subject: Subject) -> Iterator[LabelerFinding]:
    """NVIDIA's DRA driver writes this label too, so a value that it has set is never overwritten.

    It also deletes the label when it stops. We own the label so that it stays.
    """
    if not subject.has_dra_clique or (theirs := subject.labels.get(CLIQUE)) is None:
        yield ours
        return
    yield Label(CLIQUE, theirs, "NVIDIA's DRA driver, which writes it too")
    if theirs != ours.value and subject.facts["gpu.fabric"].state is SectionState.OK:
        yield Problem(
            CLIQUE,
            f"the DRA driver has set it to {theirs}, but NVML gives {ours.value}. If that driver "
            "is gone, set the label by hand once, and nodefacts takes it back",
        )
