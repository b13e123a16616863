"""GFD's node-wide labels: driver, machine, mode, clique and what the node is capable of."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from nodefacts_core.base.errors import Problem, quoted
from nodefacts_core.config.device_plugin import GpuConfig, Sharing
from nodefacts_core.facts.catalog import is_vfio_driver
from nodefacts_core.facts.devices import cliques_by_gpu, physical_gpus
from nodefacts_core.facts.model import MORE, Facts, Instance
from nodefacts_core.kube.syntax import FEATURE, NVIDIA
from nodefacts_core.labelers.base import Keep, Label, LabelerFinding, fact_label, label
from nodefacts_core.labelers.nvidia import mig_state
from nodefacts_core.labelers.nvidia.resources import GPU, product_value, resource_labels

MIXED = f"{FEATURE}gpu-mixed"
CUDA = f"{NVIDIA}cuda."
# Every label that stands or falls with NVML starts with one of these.
NVML_PREFIXES = (CUDA, GPU, f"{NVIDIA}mig", f"{NVIDIA}mps.", MIXED, mig_state.PREFIX)

_DISPLAY_ADAPTERS = ("DGX Display", "NVIDIA DGX Display")
_MODES = {"030000": "graphics", "030200": "compute"}


def is_passed_through(gpu: Instance) -> bool:
    return is_vfio_driver(gpu.get("driver", ""))


def nvml_labels(facts: Facts, config: GpuConfig, config_error: str) -> Iterator[LabelerFinding]:
    gpus = [g for g in facts.instances("gpu.device") if g.get("name") not in _DISPLAY_ADAPTERS]
    if not gpus and not facts.instances("gpu.lost"):
        return
    yield from _driver(facts.attributes("gpu.driver"), "gpu.driver")
    for element, prefix in (("version", "driver"), ("cuda_version", "runtime")):
        if element in facts.unread("gpu.driver"):
            yield Keep(CUDA + prefix, f"gpu.driver: {element} could not be read")
    yield from _clique(facts)
    yield from _node_wide(gpus, facts, config, "gpu.device", config_error)
    yield from mig_state.mig_state_labels(gpus, facts)


def vfio_labels(facts: Facts, config: GpuConfig, config_error: str) -> Iterator[LabelerFinding]:
    """The GPUs that are bound to vfio-pci, which NVML cannot see."""
    if facts.unread("gpu.pci") & {MORE, "driver"}:
        yield from (Keep(prefix, "gpu.pci could not be read") for prefix in NVML_PREFIXES)
        return
    gpus = [
        {"family": "undefined", "pci_address": gpu.get("address", ""), **gpu}
        for gpu in physical_gpus(facts)
        if is_passed_through(gpu) and gpu.get("class") in _MODES
    ]
    if gpus:
        no_driver = {"version": "unknown.unknown.unknown", "cuda_version": "0.0"}
        yield from _driver(no_driver, "no driver, since the GPUs are bound to vfio-pci")
        yield from _node_wide(gpus, facts, config, "gpu.pci", config_error)


def vgpu_labels(facts: Facts) -> Iterator[LabelerFinding]:
    prefix = f"{NVIDIA}vgpu."
    devices = facts.instances("gpu.pci")
    if facts.unread("gpu.pci") & {MORE, "vgpu"}:
        yield Keep(prefix, "the PCI configuration space could not be read")
    elif all("vgpu" in device for device in devices):
        guests = [device for device in devices if device["vgpu"] == "true"]
        because = "gpu.pci: the vGPU record in the configuration space"
        yield Label(
            f"{prefix}present",
            str(bool(guests)).lower(),
            because,
            tentative=not devices,
            feature="gpu.pci",
        )
        for part in ("version", "branch") if guests else ():
            if (text := guests[-1].get(f"vgpu_host_{part}")) is not None:
                yield label(f"{prefix}host-driver-{part}", text, because, "gpu.pci")


def _driver(driver: Mapping[str, str], source: str) -> Iterator[LabelerFinding]:
    if (version := driver.get("version")) is not None:
        parts = version.split(".")
        yield fact_label(f"{CUDA}driver-version.full", version, source, "version")
        if len(parts) not in (2, 3):
            message = (
                f"the version {quoted(version)} is not of the form 550.54.15; see its .full label"
            )
            yield Problem("gpu.driver", message)
        # GFD writes all three parts, each under two names, and leaves a missing one empty.
        remaining = iter(parts)
        for name, older_name in (("major", "major"), ("minor", "minor"), ("revision", "rev")):
            part = next(remaining, "")
            yield fact_label(f"{CUDA}driver-version.{name}", part, source, "version")
            yield fact_label(f"{CUDA}driver.{older_name}", part, source, "version")
    if (cuda := driver.get("cuda_version")) is not None:
        yield fact_label(f"{CUDA}runtime-version.full", cuda, source, "cuda_version")
        for name, part in zip(("major", "minor"), cuda.split("."), strict=False):
            yield fact_label(f"{CUDA}runtime-version.{name}", part, source, "cuda_version")
            yield fact_label(f"{CUDA}runtime.{name}", part, source, "cuda_version")


def _node_wide(
    gpus: Sequence[Instance], facts: Facts, config: GpuConfig, source: str, config_error: str
) -> Iterator[LabelerFinding]:
    yield _machine(facts)
    if not gpus:
        none = fact_label(f"{GPU}count", "0", "gpu.lost", "every GPU is lost")
        yield replace(none, tentative=MORE in facts.unread("gpu.device"))
        return
    if config.sharing.strategy == "mps" and any(g.get("mig_enabled") == "true" for g in gpus):
        message = "MPS cannot be used while MIG is on, so the GPUs are labelled as not shared"
        yield Problem("device-plugin config", f"{message}; turn one of them off")
        config = replace(config, sharing=Sharing())
    yield from _from_config(config, config_error)
    is_capable = any(gpu.get("mig_capable") == "true" for gpu in gpus)
    capable = fact_label(f"{NVIDIA}mig.capable", str(is_capable).lower(), source, "mig_capable")
    yield replace(capable, tentative=not is_capable and "mig_capable" in facts.unread("gpu.device"))
    yield _mode(gpus, facts)
    if len(models := sorted({gpu.get("name", "") for gpu in gpus})) > 1:
        yield fact_label(MIXED, "true", source, ", ".join(models))
    yield from resource_labels(gpus, facts, config, source, config_error)


def _machine(facts: Facts) -> Label:
    name = facts.attributes("gpu.machine").get("product_name", "unknown")
    made = fact_label(f"{GPU}machine", product_value(name), "gpu.machine", "product_name")
    return replace(made, raw=name, tentative=bool(facts.unread("gpu.machine")))


def _from_config(config: GpuConfig, config_error: str) -> Iterator[LabelerFinding]:
    uses_mps = str(config.sharing.strategy == "mps").lower()
    because = "device-plugin config: sharing.mps"
    yield Label(f"{NVIDIA}mps.capable", uses_mps, because, tentative=bool(config_error))
    if config_error:
        yield Keep(f"{NVIDIA}mig.strategy", config_error)
    elif config.mig_strategy != "none":
        yield Label(
            f"{NVIDIA}mig.strategy", config.mig_strategy, "device-plugin config: migStrategy"
        )


def _mode(gpus: Sequence[Instance], facts: Facts) -> Label:
    by_address = {gpu.get("address"): gpu.get("class") for gpu in facts.instances("gpu.pci")}
    classes = {by_address.get(gpu.get("pci_address", "")) or "unknown" for gpu in gpus}
    mode = _MODES.get(min(classes), "unknown") if len(classes) == 1 else "unknown"
    because = f"gpu.pci: class {', '.join(sorted(classes))}"
    # A GPU that PCI does not show, such as one in a reset, is no reason to change the mode.
    return Label(f"{GPU}mode", mode, because, tentative="unknown" in classes, feature="gpu.pci")


def _clique(facts: Facts) -> Iterator[LabelerFinding]:
    cliques = set(cliques_by_gpu(facts).values())
    if len(cliques) == 1:
        yield fact_label(f"{GPU}clique", cliques.pop(), "gpu.fabric", "cluster_uuid and clique_id")
    elif cliques:
        message = f"the GPUs are in different NVLink cliques ({', '.join(sorted(cliques))})"
        yield Problem(
            "gpu.fabric", f"{message}, so there is no gpu.clique; check the fabric manager"
        )
    elif facts.unread("gpu.fabric"):
        yield Keep(f"{GPU}clique", "gpu.fabric could not be read")
