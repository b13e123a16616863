"""GFD's node-wide labels: driver, machine, mode, clique and what the node is capable of."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from nodefacts_core.base.errors import Problem, quoted
from nodefacts_core.config.device_plugin import GpuConfig, Sharing
from nodefacts_core.facts.model import MORE, Facts, Instance
from nodefacts_core.kube.syntax import FEATURE, NVIDIA
from nodefacts_core.labelers.base import Keep, Label, LabelerFinding, label
from nodefacts_core.labelers.nvidia.resources import GPU, product_value, resource_labels

MIXED = f"{FEATURE}gpu-mixed"
CUDA = f"{NVIDIA}cuda."
# Every label that stands or falls with NVML starts with one of these.
NVML_PREFIXES = (CUDA, GPU, f"{NVIDIA}mig", f"{NVIDIA}mps.", MIXED)

_DISPLAY_ADAPTERS = ("DGX Display", "NVIDIA DGX Display")
_MODES = {"030000": "graphics", "030200": "compute"}
_NO_CLUSTER = "00000000-0000-0000-0000-000000000000"


def physical_gpus(facts: Facts) -> list[Instance]:
    return [gpu for gpu in facts.instances("gpu.pci") if gpu.get("virtual_function") != "true"]


def is_passed_through(gpu: Instance) -> bool:
    # Vendor variants such as nvgrace_gpu_vfio_pci count too.
    return gpu.get("driver", "").replace("_", "-").endswith("vfio-pci")


def nvml_labels(facts: Facts, config: GpuConfig, doubt: str) -> Iterator[LabelerFinding]:
    gpus = [g for g in facts.instances("gpu.device") if g.get("name") not in _DISPLAY_ADAPTERS]
    if not gpus and not facts.instances("gpu.lost"):
        return
    yield from _driver(facts.attributes("gpu.driver"), "gpu.driver")
    for element, prefix in (("version", "driver"), ("cuda_version", "runtime")):
        if element in facts.unread("gpu.driver"):
            yield Keep(CUDA + prefix, f"gpu.driver: {element} could not be read")
    yield from _clique(facts)
    yield from _node_wide(gpus, facts, config, "gpu.device", doubt)


def vfio_labels(facts: Facts, config: GpuConfig, doubt: str) -> Iterator[LabelerFinding]:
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
        yield from _node_wide(gpus, facts, config, "gpu.pci", doubt)


def vgpu_labels(facts: Facts) -> Iterator[LabelerFinding]:
    prefix = f"{NVIDIA}vgpu."
    devices = facts.instances("gpu.pci")
    if facts.unread("gpu.pci") & {MORE, "vgpu"}:
        yield Keep(prefix, "the PCI configuration space could not be read")
    elif all("vgpu" in device for device in devices):
        guests = [device for device in devices if device["vgpu"] == "true"]
        because = "gpu.pci: the vGPU record in the configuration space"
        yield Label(f"{prefix}present", str(bool(guests)).lower(), because, tentative=not devices)
        for part in ("version", "branch") if guests else ():
            if (text := guests[-1].get(f"vgpu_host_{part}")) is not None:
                yield label(f"{prefix}host-driver-{part}", text, because)


def _driver(driver: Mapping[str, str], source: str) -> Iterator[LabelerFinding]:
    if (version := driver.get("version")) is not None:
        because = f"{source}: version"
        parts = version.split(".")
        yield label(f"{CUDA}driver-version.full", version, because)
        if len(parts) not in (2, 3):
            message = (
                f"the version {quoted(version)} is not of the form 550.54.15; see its .full label"
            )
            yield Problem("gpu.driver", message)
        names = (("major", "major"), ("minor", "minor"), ("revision", "rev"))
        for (name, older), part in zip(names, [*parts, "", ""], strict=False):
            yield label(f"{CUDA}driver-version.{name}", part, because)
            yield label(f"{CUDA}driver.{older}", part, because)
    if (cuda := driver.get("cuda_version")) is not None:
        because = f"{source}: cuda_version"
        yield label(f"{CUDA}runtime-version.full", cuda, because)
        for name, part in zip(("major", "minor"), cuda.split("."), strict=False):
            yield label(f"{CUDA}runtime-version.{name}", part, because)
            yield label(f"{CUDA}runtime.{name}", part, because)


def _node_wide(
    gpus: Sequence[Instance], facts: Facts, config: GpuConfig, source: str, doubt: str
) -> Iterator[LabelerFinding]:
    name = facts.attributes("gpu.machine").get("product_name", "unknown")
    unsure = bool(facts.unread("gpu.machine"))
    yield Label(f"{GPU}machine", product_value(name), "gpu.machine: product_name", name, unsure)
    if not gpus:
        yield Label(f"{GPU}count", "0", "gpu.lost: every GPU is lost")
        return
    if config.sharing.strategy == "mps" and any(g.get("mig_enabled") == "true" for g in gpus):
        message = "MPS cannot be used while MIG is on, so the GPUs are labelled as not shared"
        yield Problem("device-plugin config", f"{message}; turn one of them off")
        config = replace(config, sharing=Sharing())
    mps = str(config.sharing.strategy == "mps").lower()
    yield Label(f"{NVIDIA}mps.capable", mps, "device-plugin config: sharing.mps", None, bool(doubt))
    if doubt:
        yield Keep(f"{NVIDIA}mig.strategy", doubt)
    elif config.mig_strategy != "none":
        yield Label(
            f"{NVIDIA}mig.strategy", config.mig_strategy, "device-plugin config: migStrategy"
        )
    capable = any(gpu.get("mig_capable") == "true" for gpu in gpus)
    unsure = not capable and "mig_capable" in facts.unread("gpu.device")
    yield Label(
        f"{NVIDIA}mig.capable", str(capable).lower(), f"{source}: mig_capable", None, unsure
    )
    yield _mode(gpus, facts)
    if len(models := sorted({gpu.get("name", "") for gpu in gpus})) > 1:
        yield Label(MIXED, "true", f"{source}: {', '.join(models)}")
    yield from resource_labels(gpus, facts, config, source, doubt)


def _mode(gpus: Sequence[Instance], facts: Facts) -> Label:
    by_address = {gpu.get("address"): gpu.get("class") for gpu in facts.instances("gpu.pci")}
    classes = {by_address.get(gpu.get("pci_address", "")) or "unknown" for gpu in gpus}
    mode = _MODES.get(min(classes), "unknown") if len(classes) == 1 else "unknown"
    because = f"gpu.pci: class {', '.join(sorted(classes))}"
    # A GPU that PCI does not show, such as one in a reset, is no reason to change the mode.
    return Label(f"{GPU}mode", mode, because, tentative="unknown" in classes)


def _clique(facts: Facts) -> Iterator[LabelerFinding]:
    cliques = {
        f"{gpu.get('cluster_uuid')}.{gpu.get('clique_id')}"
        for gpu in facts.instances("gpu.fabric")
        if (gpu.get("state"), gpu.get("status")) == ("completed", "SUCCESS")
        and gpu.get("cluster_uuid") != _NO_CLUSTER
    }
    if len(cliques) == 1:
        yield label(f"{GPU}clique", cliques.pop(), "gpu.fabric: cluster_uuid and clique_id")
    elif cliques:
        message = f"the GPUs are in different NVLink cliques ({', '.join(sorted(cliques))})"
        yield Problem(
            "gpu.fabric", f"{message}, so there is no gpu.clique; check the fabric manager"
        )
    elif facts.unread("gpu.fabric"):
        yield Keep(f"{GPU}clique", "gpu.fabric could not be read")
