"""NVIDIA's GPUs as one labeler."""

from collections.abc import Iterator

from nodefacts_core.facts.catalog import NVML_FEATURES
from nodefacts_core.facts.model import Facts, SectionState, unknown
from nodefacts_core.kube.syntax import FEATURE, NVIDIA
from nodefacts_core.labelers.base import Deadline, LabelerFinding, Subject, built_in_keys
from nodefacts_core.labelers.nvidia.node_wide import NVML_PREFIXES
from nodefacts_core.labelers.nvidia.operator import is_paused
from nodefacts_core.labelers.nvidia.state import Grace, choose_config, gpu_labels, grace


class NvidiaLabeler:
    source = "gpu"

    def claims(self, label: str) -> bool:
        return label.startswith((NVIDIA, f"{FEATURE}gpu-"))

    def findings(self, subject: Subject) -> Iterator[LabelerFinding]:
        facts, labels, deadline = subject.facts, subject.node.labels, subject.owned.grace_deadline
        config, config_error = choose_config(subject.gpu_configs, subject.config, labels)
        nvml, period = facts["gpu.device"], Grace()
        if nvml.state is SectionState.UNKNOWN and not config.vfio:
            has_labels = any(
                name in labels for _, name in built_in_keys(subject.owned, NVML_PREFIXES)
            )
            period = grace(
                facts, labels, has_labels, deadline, subject.config.grace_period, subject.now
            )
            if not period.withdrawn and deadline is not None and subject.now >= deadline:
                # Old facts must not bring back some labels while the gate holds the others.
                blind = unknown(nvml.reason, pending=nvml.pending)
                facts = Facts(facts | dict.fromkeys(NVML_FEATURES, blind))
        if period.deadline is not None:
            yield Deadline(period.deadline)
        yield from gpu_labels(facts, config, config_error, is_paused(labels), period.withdrawn)
