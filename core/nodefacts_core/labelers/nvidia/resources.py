"""The labels that describe what a pod gets when it asks for a GPU or a MIG device."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from nodefacts_core.base.errors import Problem
from nodefacts_core.base.tallies import group_by
from nodefacts_core.config.device_plugin import GpuConfig, Sharing
from nodefacts_core.facts.model import MORE, Facts, Instance
from nodefacts_core.kube.syntax import NVIDIA, clean_device_name, legal_value
from nodefacts_core.labelers.base import Keep, Label, LabelerFinding, fact_label
from nodefacts_core.labelers.nvidia.mig_state import without_instances

GPU = f"{NVIDIA}gpu."
MIG = f"{NVIDIA}mig-"
_WHOLE = {
    "memory_mib": "memory",
    "compute_major": "compute.major",
    "compute_minor": "compute.minor",
    "family": "family",
}
_MIG = {
    "memory_mib": "memory",
    "multiprocessors": "multiprocessors",
    "slices_gi": "slices.gi",
    "slices_ci": "slices.ci",
    **{f"engines_{e}": f"engines.{e}" for e in ("copy", "decoder", "encoder", "jpeg", "ofa")},
}
# The labels that MIG and sharing decide.
_LAYOUT = tuple(
    GPU + name for name in ("product", "count", "replicas", "sharing-strategy", *_MIG.values())
)


def resource_labels(
    gpus: Sequence[Instance], facts: Facts, config: GpuConfig, source: str, why_unsure: str = ""
) -> Iterator[LabelerFinding]:
    """`why_unsure` says why the configuration may not be the one that the node should have."""
    unread, has_config_error = facts.unread("gpu.device"), bool(why_unsure)
    sliced = [gpu for gpu in gpus if _mig_on(gpu)]
    findings: list[LabelerFinding] = list(_whole(gpus, config.sharing, source))
    if "mig_enabled" in unread:
        why_unsure = "the MIG mode could not be read"
    if sliced and config.mig_strategy != "none":
        if facts.unread("gpu.mig"):
            why_unsure = "the MIG devices could not be read"
        elif config.mig_strategy == "single":
            findings += _single(gpus, facts.instances("gpu.mig"), config.sharing)
        else:
            for profile, devices in _by(facts.instances("gpu.mig"), "profile").items():
                findings += _mig_set(f"mig-{profile}", devices, config.sharing)
    unsure = _unsure_prefixes(gpus, unread, config, bool(why_unsure), has_config_error)
    for finding in findings:
        if isinstance(finding, Label) and finding.key.startswith(unsure):
            finding = replace(finding, tentative=True)
        yield finding
    if why_unsure:
        yield from (Keep(prefix, why_unsure) for prefix in (*_LAYOUT, MIG))
    for attribute in unread.intersection(_WHOLE):
        yield Keep(GPU + _WHOLE[attribute], f"gpu.device: {attribute} could not be read")


def _unsure_prefixes(
    gpus: Sequence[Instance],
    unread: frozenset[str],
    config: GpuConfig,
    is_layout_unsure: bool,
    has_config_error: bool,
) -> tuple[str, ...]:
    """Returns how the labels start that are only a best guess."""
    product, number = f"{GPU}product", f"{GPU}count"
    unsure = {*_LAYOUT, MIG} if is_layout_unsure else set()
    is_plain = config.mig_strategy == "none" and not config.sharing.replicas
    if is_plain and not has_config_error and len(_by(gpus, "name")) == 1:
        # MIG then changes neither of them.
        unsure -= {product, number}
    if "name" in unread:
        unsure |= {product, number}
    if MORE in unread:
        unsure |= {number, MIG}
    return tuple(unsure)


def _mig_on(gpu: Instance) -> bool:
    return gpu.get("mig_enabled") == "true"


def _by(instances: Sequence[Instance], attribute: str) -> dict[str, list[Instance]]:
    return group_by(instances, lambda instance: instance.get(attribute, ""))


def _merged(gpus: Sequence[Instance]) -> Instance:
    """As in GFD, the last GPU of a model speaks for it, and one with MIG off before all."""
    ordered = sorted(gpus, key=lambda gpu: not _mig_on(gpu))
    return {key: value for gpu in ordered for key, value in gpu.items()}


def _whole(gpus: Sequence[Instance], sharing: Sharing, source: str) -> Iterator[Label]:
    def rank(model: list[Instance]) -> tuple[bool, int, tuple[int, str], str]:
        # A model with MIG off comes first, then the most numerous, then the one with less memory.
        memory = _merged(model).get("memory_mib", "")
        return (
            all(map(_mig_on, model)),
            -len(model),
            (len(memory), memory),
            model[0].get("name", ""),
        )

    model = min(_by(gpus, "name").values(), key=rank)
    gpu = _merged(model)
    all_sliced = all(map(_mig_on, model))
    yield from _offer(
        "gpu", gpu.get("name", ""), "", len(model), None if all_sliced else sharing, source
    )
    for attribute, name in _WHOLE.items():
        if attribute in gpu:
            yield fact_label(GPU + name, gpu[attribute], source, attribute)


def _offer(
    resource: str, name: str, suffix: str, count: int, sharing: Sharing | None, source: str
) -> Iterator[Label]:
    """Product, count and sharing. Without `sharing`, the device is not offered whole at all."""
    prefix = f"{NVIDIA}{resource}."
    replicas, strategy, because = 0, "none", f"{source}: MIG is on"
    if sharing is not None:
        replicas, because = sharing.replicas.get(resource, 1), "device-plugin config: sharing"
        if replicas > 1:
            strategy = sharing.strategy
            suffix += "" if sharing.renamed else "-SHARED"
    yield Label(
        f"{prefix}product", product_value(name, suffix), f"{source}: name", raw=name, feature=source
    )
    yield fact_label(f"{prefix}count", str(count), source, f"{count} of this model")
    feature = source if sharing is None else ""
    yield Label(f"{prefix}replicas", str(replicas), because, feature=feature)
    yield Label(f"{prefix}sharing-strategy", strategy, because, feature=feature)


def product_value(name: str, suffix: str = "") -> str:
    return legal_value(clean_device_name(name), suffix)


def _mig_set(resource: str, devices: Sequence[Instance], sharing: Sharing) -> Iterator[Label]:
    first = devices[0]
    suffix = f"-MIG-{first.get('profile', '')}"
    yield from _offer(resource, first.get("gpu_name", ""), suffix, len(devices), sharing, "gpu.mig")
    for attribute, name in _MIG.items():
        if attribute in first:
            yield fact_label(f"{NVIDIA}{resource}.{name}", first[attribute], "gpu.mig", attribute)


def _single(
    gpus: Sequence[Instance], devices: Sequence[Instance], sharing: Sharing
) -> Iterator[LabelerFinding]:
    sliced = [gpu for gpu in gpus if _mig_on(gpu)]
    profiles, advice = _by(devices, "profile"), "give every GPU the same profile, or use mixed"
    if empty := without_instances(gpus, devices):
        fault, advice = empty, "give every GPU the same profile"
    elif len(sliced) < len(gpus):
        fault = "MIG is on for some GPUs and off for others"
    elif len(profiles) > 1:
        fault = f"there are several profiles ({', '.join(sorted(profiles))})"
    else:
        yield from _mig_set("gpu", devices, sharing)
        return
    because = f"the layout is invalid for migStrategy single: {fault}"
    name = sliced[0].get("name", "")
    yield Problem("gpu.mig", f"{because}; {advice}")
    yield Label(f"{GPU}product", product_value(name, "-MIG-INVALID"), because, raw=name)
    yield from (Label(GPU + key, "0", because) for key in ("count", "replicas", "memory"))
    yield Label(f"{GPU}sharing-strategy", "", because)
