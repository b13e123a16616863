"""Faults in Nodes' labels, whoever wrote them. Nothing but the Node objects is needed."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from nodefacts_core.kube.constraints import integer
from nodefacts_core.kube.objects import SchedulableNode
from nodefacts_core.kube.resources import GPU, UNIT, thousandths
from nodefacts_core.kube.syntax import FEATURE, NVIDIA, unprefixed
from nodefacts_core.labelers.nvidia.state import HEALTH
from nodefacts_core.node.ownership import APPROVED, HELD, read_risks

ERROR, WARNING = "error", "warning"
_AGENT = "the agent (or nfd-worker)"
REMEDIES = {
    "no-discovery-labels": f"Check that {_AGENT} runs on the node and tolerates its taints.",
    "gpu-labels-missing": "Check that the driver is installed, and that the GPU agent (or GFD) "
    "runs there; `nodefacts explain NODE gpu.product` says which.",
    "not-a-number": "Gt and Lt skip such a node. Find the label's owner with `nodefacts explain`.",
    "pci-label-missing": "The GPU Operator removes the driver from such a node. Make sources.pci "
    "cover class 03 with the label field vendor, or remove the GPU labels if they are stale.",
    "operator-label-missing": "The GPU Operator picks the driver image by it. Check the node's "
    "/etc/os-release and core.labelSources, or set the label by hand.",
    "mig-invalid": "Give every GPU the same MIG profile, or use migStrategy mixed.",
    "allocatable-mismatch": "Look for a failed GPU, and give the device plugin and the labeller "
    "the same MIG and sharing configuration.",
    "gpu-not-allocatable": "Check that the device plugin runs there. With DRA this is expected.",
    "driver-skew": "Finish the driver upgrade, or select on nvidia.com/cuda.driver-version.major.",
    "gpu-degraded": "`nodefacts explain NODE gpu-health` names the GPU. Look for Xid errors.",
    "gpu-unreadable": "`nodefacts explain NODE gpu-health` says why. Check the driver.",
    "change-held": "If the change is intended, run `nodefacts approve`; otherwise undo its cause.",
}

_PCI = tuple(f"{FEATURE}pci-{name}.present" for name in ("10de", "0300_10de", "0302_10de"))
_OS = f"{FEATURE}system-os_release."
_NUMBERS = (
    *(".count", ".memory", ".replicas", ".major", ".minor", ".multiprocessors", ".gi", ".ci"),
    *(f".engines.{name}" for name in ("copy", "decoder", "encoder", "jpeg", "ofa")),
)
_DISCOVERED = tuple(NVIDIA + start for start in ("gpu.", "mig-", "cuda."))
# These share the system's memory, and NVML gives no size for it.
_UNIFIED_MEMORY = ("GB10", "Orin", "Thor", "Tegra")


@dataclass(frozen=True, slots=True)
class CheckFinding:
    code: str
    severity: str
    node: str
    message: str
    remedy: str


def check(nodes: Sequence[SchedulableNode]) -> list[CheckFinding]:
    found = [(node.name, *fault) for node in nodes for fault in _faults(node)]
    found += _driver_skew(nodes)
    findings = (
        CheckFinding(code, level, n, text, REMEDIES[code]) for n, code, level, text in found
    )
    return sorted(findings, key=lambda one: (one.severity, one.code, one.node))


def _faults(node: SchedulableNode) -> Iterator[tuple[str, str, str]]:
    labels = node.labels
    is_machine = (
        labels.get("kubernetes.io/os") != "windows" and labels.get("type") != "virtual-kubelet"
    )
    if is_machine and not any(key.startswith(FEATURE) for key in labels):
        # NFD's worker does not run there by default.
        level = WARNING if "node-role.kubernetes.io/control-plane" in labels else ERROR
        yield "no-discovery-labels", level, f"it has no {FEATURE} label"
    annotations = node.metadata.annotations
    for _, key in sorted(read_risks(annotations, HELD) - read_risks(annotations, APPROVED)):
        yield "change-held", WARNING, f"the brake holds a change of {unprefixed(key)}"
    for key, value in sorted(labels.items()):
        is_number = key.startswith(_DISCOVERED) and key.endswith(_NUMBERS)
        # GPUs bound to vfio-pci have no driver, and GFD says so in these labels.
        no_driver = key.startswith(f"{NVIDIA}cuda.") and value == "unknown"
        if is_number and not no_driver and integer(value) is None:
            yield "not-a-number", ERROR, f"{key} is {value!r}"
    on_pci = any(labels.get(key) == "true" for key in _PCI)
    labelled = any(f"{GPU}.{name}" in labels for name in ("product", "count", "memory"))
    if labelled and not on_pci:
        yield "pci-label-missing", ERROR, "it has GPU labels and no pci-10de.present"
    if on_pci or labelled or _offered(node, GPU) or labels.get(f"{GPU}.present") == "true":
        yield from _gpu_faults(node)


def _gpu_faults(node: SchedulableNode) -> Iterator[tuple[str, str, str]]:
    labels = node.labels
    product = labels.get(f"{GPU}.product", "")
    unified = any(word in product for word in _UNIFIED_MEMORY)
    needed = ("product", "count") if unified else ("product", "count", "memory")
    for_guests = labels.get(f"{GPU}.workload.config", "").startswith("vm-")
    if not for_guests and (lacks := [f"gpu.{n}" for n in needed if f"{GPU}.{n}" not in labels]):
        yield "gpu-labels-missing", ERROR, f"it has a GPU and lacks {', '.join(lacks)}"
    elif labels.get(HEALTH) == "unknown":
        yield "gpu-unreadable", WARNING, "NVML does not answer, so its GPU labels are old"
    if labels.get(HEALTH) == "degraded":
        yield "gpu-degraded", ERROR, "a GPU is lost"
    read = [f"{_OS}ID", f"{_OS}VERSION_ID", f"{FEATURE}kernel-version.full"]
    read += [f"{_OS}VERSION_ID.major"] * (labels.get(f"{_OS}ID") in ("rhel", "rocky", "ol"))
    if lacks := [unprefixed(key) for key in read if key not in labels]:
        yield "operator-label-missing", WARNING, f"the GPU Operator needs {', '.join(lacks)}"
    if product.endswith("MIG-INVALID"):
        yield "mig-invalid", ERROR, f"gpu.product is {product}"
    elif not for_guests and labels.get(f"{NVIDIA}cuda.driver-version.major") != "unknown":
        yield from _allocatable(node)


def _allocatable(node: SchedulableNode) -> Iterator[tuple[str, str, str]]:
    labels = node.labels
    resources = sorted(
        key.removesuffix(".count")
        for key in labels
        if key.endswith(".count") and key.startswith((f"{GPU}.count", f"{NVIDIA}mig-"))
    )
    for resource in resources:
        devices = integer(labels[f"{resource}.count"])
        replicas = integer(labels.get(f"{resource}.replicas", "1"))
        if not devices or not replicas:
            continue
        expected, offered = devices * replicas, _offered(node, resource)
        # gpu.count includes the GPUs that are split by MIG, and leaves out a second model.
        fewer_is_fine = resource == GPU and len(resources) > 1
        more_is_fine = resource == GPU and labels.get(f"{FEATURE}gpu-mixed") == "true"
        short = resource.removeprefix(NVIDIA)
        if offered is None and not fewer_is_fine:
            yield "gpu-not-allocatable", WARNING, f"it does not offer {resource}"
        elif offered not in (None, expected) and not (
            fewer_is_fine if (offered or 0) < expected else more_is_fine
        ):
            sum_ = f"{short}.count {devices} x replicas {replicas} is {expected}"
            yield "allocatable-mismatch", ERROR, f"{sum_}, but {offered} are allocatable"


def _offered(node: SchedulableNode, resource: str) -> int | None:
    allocatable = node.status.allocatable
    amounts = [allocatable[n] for n in (resource, f"{resource}.shared") if n in allocatable]
    return sum(map(thousandths, amounts)) // UNIT if amounts else None


def driver_of(labels: Mapping[str, str]) -> str:
    older = (labels.get(f"{NVIDIA}cuda.driver.{part}") for part in ("major", "minor", "rev"))
    return labels.get(f"{NVIDIA}cuda.driver-version.full") or ".".join(filter(None, older))


def _driver_skew(nodes: Sequence[SchedulableNode]) -> Iterator[tuple[str, str, str, str]]:
    models: dict[str, dict[str, str]] = {}
    for node in nodes:
        model = node.labels.get(f"{GPU}.product", "").removesuffix("-SHARED").partition("-MIG-")[0]
        if model and (driver := driver_of(node.labels)) and not driver.startswith("unknown"):
            models.setdefault(model, {})[node.name] = driver
    for model, drivers in models.items():
        tally = Counter(drivers.values())
        usual = max(tally, key=lambda version: (tally[version], version))
        for name, driver in drivers.items():
            if driver != usual:
                message = (
                    f"driver {driver}, while {tally[usual]} of {len(drivers)} {model} nodes have "
                    f"{usual}"
                )
                yield name, "driver-skew", WARNING, message
