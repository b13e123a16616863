"""Why a node that has reported does not get some key."""

from collections.abc import Iterator, Sequence

from nodefacts_core.base.errors import did_you_mean
from nodefacts_core.config.cluster import Config
from nodefacts_core.config.device_plugin import CONFIG_LABEL
from nodefacts_core.facts.catalog import PCI_FIELDS, USB_FIELDS, source_of
from nodefacts_core.facts.devices import is_tegra
from nodefacts_core.facts.model import Facts, Instance, SectionState
from nodefacts_core.kube.syntax import FEATURE, NVIDIA, unprefixed
from nodefacts_core.labelers.amd.labeler import AMD, BETA, PARTITIONS_MIXED, partitions_in_words
from nodefacts_core.labelers.host import LABELERS, HostLabeler, pci_schemes
from nodefacts_core.labelers.nvidia.mig_state import MIG_EMPTY, MIG_PENDING
from nodefacts_core.labelers.nvidia.node_wide import NVML_PREFIXES, is_passed_through
from nodefacts_core.labelers.nvidia.operator import is_operators
from nodefacts_core.node.outputs import Kind, OutputKey, static_outputs
from nodefacts_core.planning.desired import Desired
from nodefacts_core.planning.policy import Policy
from nodefacts_core.rules.engine import Outcome, RuleResult
from nodefacts_core.rules.model import Rule

_ONLY_WHEN = {
    f"{NVIDIA}mig-": "gpu.migStrategy is mixed and the node has MIG devices of that profile",
    f"{NVIDIA}mig.strategy": "gpu.migStrategy is single or mixed",
    f"{NVIDIA}gpu.clique": "the GPUs have joined a multi-node NVLink fabric",
    f"{NVIDIA}gpu.memory": "NVML gives a size, which it does not for unified memory",
    f"{NVIDIA}vgpu.host": "the node is a vGPU guest",
    f"{NVIDIA}vgpu.present": "the agent is privileged enough to read PCI configuration space",
    f"{FEATURE}gpu-mixed": "the node has several GPU models",
    MIG_PENDING: "a GPU's new MIG mode waits for a reset",
    MIG_EMPTY: "a GPU has MIG on and no instances",
}


def why_missing(key: OutputKey, desired: Desired) -> str:
    name, facts, policy = key.name, desired.inputs.facts, desired.inputs.policy
    reasons = _from_rules(name, desired)
    if not reasons and name in policy.config.topology_keys:
        reasons = ["no source places this node at that layer of the network; see docs/topology.md"]
    if not reasons and (
        reason := _from_plugin_config(name, facts, desired)
        or _from_gpus(name, facts, policy)
        or _from_amd_cards(name, facts)
        or _from_host(name, facts, policy)
    ):
        reasons = [reason]
    if reasons:
        return "; ".join(reasons)
    present = {*desired.node.labels, *desired.values(Kind.LABEL)} - {name}
    hint = did_you_mean(unprefixed(name), map(unprefixed, present))
    return f"no source, file or rule makes this key{hint}"


def _from_rules(name: str, desired: Desired) -> list[str]:
    return [how_it_fared(rule, outcome) for rule, outcome in rules_that_give(name, desired)]


def rules_that_give(name: str, desired: Desired) -> Iterator[tuple[Rule, Outcome]]:
    """Yields each rule that lists a key of this name, or whose template may print one."""
    for rule, outcome in desired.outcomes:
        listed = {key.name.partition(":")[0] for key in static_outputs(rule)}
        if name in listed or _may_print(rule.labels_template, name):
            yield rule, outcome


def how_it_fared(rule: Rule, outcome: Outcome) -> str:
    match outcome.verdict:
        case RuleResult.MATCHED:
            return f"rule {rule.id} matches, but does not produce this key"
        case RuleResult.NO_MATCH:
            return f"rule {rule.id} does not match: {outcome.why}"
        case RuleResult.UNKNOWN:
            return f"rule {rule.id} is undecided: {outcome.why}"
        case RuleResult.FAILED:
            return f"rule {rule.id} fails: {outcome.why}"


def _may_print(template: str, key: str) -> bool:
    """Whether some plain text of the template could be the start of the key."""
    pieces = (part.partition("{{")[0] for part in template.split("}}"))
    starts = (line.strip().partition("=")[0] for piece in pieces for line in piece.split("\n"))
    return any(len(s) > 2 and (key.startswith(s) or unprefixed(key).startswith(s)) for s in starts)


def _from_plugin_config(name: str, facts: Facts, desired: Desired) -> str | None:
    if not (name.startswith(NVML_PREFIXES) and facts.instances("gpu.device")):
        return None
    return next((one.message for one in desired.problems if one.subject == CONFIG_LABEL), None)


def _from_gpus(name: str, facts: Facts, policy: Policy) -> str | None:
    if not name.startswith((NVIDIA, f"{FEATURE}gpu-")):
        return None
    if name == f"{NVIDIA}gfd.timestamp":
        return "it is never written, since no label holds a clock value"
    if is_operators(name):
        return (
            "the GPU Operator or a person sets it; with gpu.operatorLabels, nodefacts sets it "
            "instead"
        )
    if "gpu" not in policy.labelled:
        return "the gpu source is turned off in core.labelSources or core.featureSources"
    nvml, cards = facts["gpu.device"], facts.instances("gpu.pci")
    if not (cards or facts.instances("gpu.device") or is_tegra(facts)):
        return facts["gpu.pci"].reason or "the node has no NVIDIA GPU on PCI or in NVML"
    if nvml.state is SectionState.UNKNOWN and name.startswith(NVML_PREFIXES):
        return f"NVML has given no answer: {nvml.reason}"
    if cards and all(map(is_passed_through, cards)) and name.startswith(NVML_PREFIXES):
        return "the GPUs are bound to vfio-pci; see deviceDiscoveryStrategy in --gpu-config"
    for start, condition in _ONLY_WHEN.items():
        if name.startswith(start):
            return f"it is written only when {condition}"
    return None


def _from_amd_cards(name: str, facts: Facts) -> str | None:
    """Where the cards differ, AMD's labels name no value for the whole node."""
    if not (name.startswith((AMD, BETA)) and facts.instances("amd.card")):
        return None
    if name == PARTITIONS_MIXED:
        return "it is written only when the cards differ in their partitions"
    of_partitions = ("compute-memory-partition", "vram", "simd-count", "cu-count")
    if name.endswith(of_partitions) and (difference := partitions_in_words(facts)):
        return f"{difference}, and it is written only when all agree"
    return None


def _from_host(name: str, facts: Facts, policy: Policy) -> str | None:
    labeler = next((one for one in LABELERS if one.claims(name)), None)
    if labeler is None:
        return None
    feature, source = labeler.feature, source_of(labeler.feature)
    if source not in policy.labelled:
        return f"the {source} source is turned off in core.labelSources or core.featureSources"
    if facts[feature].state is SectionState.UNKNOWN:
        return f"{feature} is unknown: {facts[feature].reason}"
    rest = name.removeprefix(FEATURE + labeler.prefix)
    return _filtered_out(labeler, rest, facts, policy.config) or (
        f"the node's {feature} does not produce this key; see `nodefacts facts --node NODE "
        f"{feature}`"
    )


def _filtered_out(labeler: HostLabeler, rest: str, facts: Facts, config: Config) -> str | None:
    feature = labeler.feature
    if feature == "cpu.cpuid" and rest in facts.flags(feature):
        setting = (
            "attributeWhitelist omits" if config.cpuid_whitelist else "attributeBlacklist lists"
        )
        return f"the processor has {rest}, but sources.cpu.cpuid.{setting} it"
    if feature == "kernel.config" and rest in facts.attributes(feature):
        return f"the kernel has CONFIG_{rest}, but sources.kernel.configOpts does not list it"
    if feature == "pci.device":
        classes = tuple(entry for listed, _ in pci_schemes(config) for entry in listed)
        return _device(rest, facts.instances(feature), PCI_FIELDS, classes, "pci")
    if feature == "usb.device":
        return _device(rest, facts.instances(feature), USB_FIELDS, config.usb_classes, "usb")
    return None


def _device(
    rest: str, devices: Sequence[Instance], fields: Sequence[str], listed: tuple[str, ...], bus: str
) -> str:
    ids, _, ending = rest.partition(".")
    found = [d for d in devices if set(ids.split("_")) <= {d.get(field) for field in fields}]
    if not found:
        return f"the node has no {bus.upper()} device with {ids.replace('_', ' and ')}"
    classes = sorted({device.get("class", "") for device in found})
    if not any(one.startswith(listed) for one in classes):
        return (
            f"the node has such a device, but its class {', '.join(classes)} "
            f"is not in sources.{bus}.deviceClassWhitelist"
        )
    if ending == "sriov.capable" and not any("sriov_totalvfs" in device for device in found):
        return "the node has such a device, but it has no SR-IOV"
    return (
        f"the node has such a device, but sources.{bus}.deviceLabelFields gives its label another "
        "name"
    )
