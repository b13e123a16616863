"""Labels that are missing, wrong or disputed, as a Node shows them. `check` lists these."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from nodefacts_core.base.text import integer
from nodefacts_core.kube.objects import SchedulableNode
from nodefacts_core.kube.resources import GPU
from nodefacts_core.kube.syntax import FEATURE, NVIDIA, unprefixed
from nodefacts_core.maintenance.takeover import still_nfds
from nodefacts_core.node.ownership import APPROVED, HELD, OURS, read_lists, read_risks
from nodefacts_core.node.registration import read_registration
from nodefacts_core.reports.gpu_account import GpuAccount
from nodefacts_core.reports.node_faults import (
    gpu_unreadable,
)
from nodefacts_core.reports.offers import (
    is_for_guests,
    offered,
)

_PCI = tuple(f"{FEATURE}pci-{name}.present" for name in ("10de", "0300_10de", "0302_10de"))
_OS = f"{FEATURE}system-os_release."
_OPENSHIFT_OS = "node.openshift.io/os_id"
_NUMBERS = (
    *(".count", ".memory", ".replicas", ".major", ".minor", ".multiprocessors", ".gi", ".ci"),
    *(f".engines.{name}" for name in ("copy", "decoder", "encoder", "jpeg", "ofa")),
)
_DISCOVERED = tuple(NVIDIA + start for start in ("gpu.", "mig-", "cuda."))
_TEGRA = ("Orin", "Thor", "Tegra", "Xavier")
# These share the system's memory, and NVML gives no size for it.
_UNIFIED_MEMORY = ("GB10", *_TEGRA)


def is_control_plane(node: SchedulableNode) -> bool:
    return "node-role.kubernetes.io/control-plane" in node.labels


def _is_on_pci(node: SchedulableNode) -> bool:
    return any(node.labels.get(key) == "true" for key in _PCI)


def _has_gpu_labels(node: SchedulableNode) -> bool:
    return any(f"{GPU}.{name}" in node.labels for name in ("product", "count", "memory"))


def has_gpu(node: SchedulableNode) -> bool:
    is_marked = node.labels.get(f"{GPU}.present") == "true"
    return _has_gpu_labels(node) or _is_on_pci(node) or is_marked or bool(offered(node, GPU))


def no_discovery_labels(node: SchedulableNode) -> Iterator[str]:
    if not has_discovery_labels(node):
        yield f"the node has no {FEATURE} label"


def has_discovery_labels(node: SchedulableNode) -> bool:
    return any(key.startswith(FEATURE) for key in node.labels)


def registered_value_replaced(node: SchedulableNode) -> Iterator[str]:
    for key, theirs in read_registration(node.metadata.annotations).replaced.items():
        if (ours := node.labels.get(key, theirs)) != theirs:
            yield (
                f"the node was registered with {key}={theirs}, and nodefacts has changed the "
                f"value to {ours}"
            )


def change_held(node: SchedulableNode) -> Iterator[str]:
    annotations = node.metadata.annotations
    for _, name in sorted(read_risks(annotations, HELD) - read_risks(annotations, APPROVED)):
        yield f"the brake holds a change of {unprefixed(name)}"


def not_a_number(node: SchedulableNode) -> Iterator[str]:
    labels = node.labels
    for key in _numeric_keys(tuple(labels)):
        value = labels[key]
        # GPUs bound to vfio-pci have no driver, and GFD says so in these labels.
        has_no_driver = value == "unknown" and key.startswith(f"{NVIDIA}cuda.")
        if not has_no_driver and not _is_integer(value):
            yield f"{key} is {value!r}"


# Thousands of Nodes have a few sets of keys between them, and few values.
@lru_cache(maxsize=256)
def _numeric_keys(keys: tuple[str, ...]) -> list[str]:
    return sorted(key for key in keys if key.startswith(_DISCOVERED) and key.endswith(_NUMBERS))


@lru_cache(maxsize=256)
def _is_integer(value: str) -> bool:
    return integer(value) is not None


def pci_label_missing(node: SchedulableNode) -> Iterator[str]:
    labels = node.labels
    # A Jetson's GPU is not on PCI, and WSL shows Microsoft's device in its place.
    product = labels.get(f"{GPU}.product", "")
    is_tegra = f"{FEATURE}gpu-tegra" in labels or any(word in product for word in _TEGRA)
    is_wsl = "microsoft" in labels.get(f"{FEATURE}kernel-version.full", "").lower()
    if _has_gpu_labels(node) and not (_is_on_pci(node) or is_tegra or is_wsl):
        yield "the node has GPU labels and no pci-10de.present"


def two_owners(node: SchedulableNode) -> Iterator[str]:
    annotations = node.metadata.annotations
    if (message := still_nfds(annotations)) and read_lists(annotations, OURS):
        yield message


def gpu_labels_missing(node: SchedulableNode) -> Iterator[str]:
    needed = ["product", "count"]
    if not any(word in node.labels.get(f"{GPU}.product", "") for word in _UNIFIED_MEMORY):
        needed.append("memory")
    lacks = [f"gpu.{name}" for name in needed if f"{GPU}.{name}" not in node.labels]
    if lacks and not is_for_guests(node):
        yield f"the node has a GPU and lacks {', '.join(lacks)}"


def old_gpu_labels(node: SchedulableNode) -> Iterator[str]:
    # Where the labels are missing, that finding says it.
    if not (has_gpu(node) and any(gpu_labels_missing(node))):
        yield from gpu_unreadable(node)


def operator_label_missing(node: SchedulableNode) -> Iterator[str]:
    read = [f"{_OS}ID", f"{_OS}VERSION_ID", f"{FEATURE}kernel-version.full"]
    if node.labels.get(f"{_OS}ID") in ("rhel", "rocky", "ol"):
        read.append(f"{_OS}VERSION_ID.major")
    # OpenShift 4.19 and later give the ID of RHEL, so the node's own label tells them apart.
    if node.labels.get(f"{_OS}ID") == "rhcos" or node.labels.get(_OPENSHIFT_OS) == "rhcos":
        read.append(f"{_OS}OSTREE_VERSION")
    if lacks := [unprefixed(key) for key in read if key not in node.labels]:
        yield f"the GPU Operator needs {', '.join(lacks)}"


def driver_of(labels: Mapping[str, str]) -> str:
    older = (labels.get(f"{NVIDIA}cuda.driver.{part}") for part in ("major", "minor", "rev"))
    return labels.get(f"{NVIDIA}cuda.driver-version.full") or ".".join(filter(None, older))


def _as_numbers(version: str) -> list[int]:
    return [integer(part) or 0 for part in version.split(".")]


def driver_skew(accounts: Iterable[GpuAccount]) -> Iterator[tuple[str, str]]:
    models: dict[str, dict[str, str]] = {}
    for node in (account.node for account in accounts):
        model = node.labels.get(f"{GPU}.product", "").removesuffix("-SHARED").partition("-MIG-")[0]
        if model and (driver := driver_of(node.labels)) and not driver.startswith("unknown"):
            models.setdefault(model, {})[node.name] = driver
    for model, drivers in models.items():
        tally = Counter(drivers.values())
        usual = max(tally, key=lambda version: (tally[version], _as_numbers(version)))
        others = f"{tally[usual]} of {len(drivers)} {model} nodes have {usual}"
        for name, driver in drivers.items():
            if driver != usual:
                yield name, f"the node has driver {driver}, while {others}"
