"""NVIDIA's labeler: whether a node's GPU labels are made, kept or withdrawn."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from nodefacts_core.base.errors import BadInput, Problem
from nodefacts_core.config.cluster import Config
from nodefacts_core.config.device_plugin import CONFIG_LABEL, GpuConfig, GpuConfigs
from nodefacts_core.facts.catalog import NVML_FEATURES
from nodefacts_core.facts.devices import bound_elsewhere, is_tegra
from nodefacts_core.facts.model import MORE, Facts, SectionState, unknown
from nodefacts_core.health.label_names import HEALTH
from nodefacts_core.health.verdicts import Health, Status
from nodefacts_core.kube.syntax import FEATURE, NVIDIA
from nodefacts_core.labelers.base import (
    Deadline,
    Keep,
    Label,
    LabelerFinding,
    Subject,
    built_in_keys,
)
from nodefacts_core.labelers.health import gpu_health_labels
from nodefacts_core.labelers.nvidia.node_wide import (
    NVML_PREFIXES,
    nvml_labels,
    vfio_labels,
    vgpu_labels,
)
from nodefacts_core.labelers.nvidia.operator import is_paused
from nodefacts_core.node.model import CLIQUE
from nodefacts_core.node.outputs import Kind, OutputKey

TEGRA = f"{FEATURE}gpu-tegra"
ON_PCI = f"{FEATURE}gpu-pci"


def comes_from_pci(key: OutputKey) -> bool:
    return key.kind is Kind.LABEL and (key.name == ON_PCI or key.name.startswith(f"{FEATURE}pci-"))


@dataclass(frozen=True, slots=True)
class Grace:
    """What becomes of the labels made from NVML while it gives no answer."""

    withdrawn: bool = False
    deadline: int | None = None


def grace(
    facts: Facts,
    node_labels: Mapping[str, str],
    has_labels: bool,
    deadline: int | None,
    period: float,
    now: float,
) -> Grace:
    nvml = facts["gpu.device"]
    if nvml.state is not SectionState.UNKNOWN:
        return Grace()
    if not has_labels:
        # Old facts must not bring back what was withdrawn.
        return Grace(withdrawn=True)
    if is_paused(node_labels):
        return Grace()
    if nvml.pending:
        return Grace(deadline=deadline)
    # Rounded up, since the Node stores whole seconds. A shortened period applies at once.
    latest = int(now + period) + 1
    deadline = latest if deadline is None else min(deadline, latest)
    # The deadline stays for as long as the labels do, or the gate's wait would start a new period.
    return Grace(withdrawn=now >= deadline, deadline=deadline)


def choose_config(
    configs: GpuConfigs, config: Config, node_labels: Mapping[str, str]
) -> tuple[GpuConfig, str]:
    """The node's device-plugin config, and why it is only a stand-in, if it is."""
    asked, config_error = node_labels.get(CONFIG_LABEL, ""), ""
    try:
        chosen = configs.choose(asked, config.default_gpu_config, config.gpu_config_fallbacks)
    except BadInput as error:
        chosen, config_error = GpuConfig(), str(error)
    strategy = config.mig_strategy or chosen.mig_strategy
    return GpuConfig(strategy, chosen.vfio, chosen.sharing), config_error


def pci_marker(facts: Facts) -> Iterator[LabelerFinding]:
    """The label that moves the privileged agent onto a node. It needs nothing but PCI."""
    if gpus := facts.instances("gpu.pci"):
        yield Label(ON_PCI, "true", f"gpu.pci: {len(gpus)} NVIDIA GPU(s)", feature="gpu.pci")
    elif MORE in facts.unread("gpu.pci"):
        yield Keep(ON_PCI, "gpu.pci could not be read")


def tegra_marker(facts: Facts) -> Iterator[LabelerFinding]:
    """It does for a board what gpu-pci does for a card."""
    if is_tegra(facts):
        yield Label(TEGRA, "true", "gpu.machine: tegra", feature="gpu.machine")
    elif facts.unread("gpu.machine"):
        yield Keep(TEGRA, "gpu.machine could not be read")


class Basis(Enum):
    """What a node's GPU labels can be made from."""

    # Neither PCI nor NVML shows a GPU.
    NO_GPU = auto()
    # The GPUs are passed through, so PCI is all there is.
    VFIO = auto()
    # NVML has been silent for the whole grace period.
    WITHDRAWN = auto()
    # NVML is silent, and there are no older facts.
    BLIND = auto()
    # NVML's present answer, or its last.
    NVML = auto()


def _basis(facts: Facts, config: GpuConfig, withdrawn: bool) -> Basis:
    is_listed = any(facts.instances(name) for name in ("gpu.pci", "gpu.device", "gpu.lost"))
    if not (is_listed or is_tegra(facts)):
        return Basis.NO_GPU
    if config.vfio:
        return Basis.VFIO
    if withdrawn:
        return Basis.WITHDRAWN
    return Basis.BLIND if facts["gpu.device"].blind else Basis.NVML


def gpu_labels(
    facts: Facts, config: GpuConfig, config_error: str, withdrawn: bool, health: Health
) -> Iterator[LabelerFinding]:
    """`config_error` is the error, if any, for which `config` is only a stand-in."""
    basis = _basis(facts, config, withdrawn)
    if basis is not Basis.NO_GPU:
        yield from _of_any_gpu_node(facts, config_error, health)
    yield from gpu_health_labels(health.gpu)
    match basis:
        case Basis.NO_GPU:
            yield from _kept_without_gpus(facts, withdrawn)
        case Basis.VFIO:
            yield from vfio_labels(facts, config, config_error)
        case Basis.BLIND:
            yield from (Keep(prefix, facts["gpu.device"].reason) for prefix in NVML_PREFIXES)
        case Basis.NVML:
            yield from nvml_labels(facts, config, config_error)
        case Basis.WITHDRAWN:
            pass


def _of_any_gpu_node(facts: Facts, config_error: str, health: Health) -> Iterator[LabelerFinding]:
    if config_error:
        yield Problem(CONFIG_LABEL, f"{config_error}. MIG and sharing labels keep their values")
    yield from vgpu_labels(facts)
    is_ok = health.gpu is not None and health.gpu.status is Status.OK
    if is_ok and not facts.instances("gpu.device") and (others := bound_elsewhere(facts)):
        yield Problem("gpu", f"{others}, so NVML lists no GPU; bind it to the nvidia driver")


def _kept_without_gpus(facts: Facts, withdrawn: bool) -> Iterator[Keep]:
    """Seeing no GPU removes a label only if the sections behind that label could be read."""
    nvml, of_any_gpu_node = facts["gpu.device"], (HEALTH, f"{NVIDIA}vgpu.")
    if nvml.state is SectionState.UNKNOWN and not withdrawn:
        yield from (Keep(prefix, nvml.reason) for prefix in (*of_any_gpu_node, *NVML_PREFIXES))
    if MORE in facts.unread("gpu.pci"):
        yield from (Keep(prefix, "gpu.pci could not be read") for prefix in of_any_gpu_node)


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
