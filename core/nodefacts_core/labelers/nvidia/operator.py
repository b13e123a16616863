"""The GPU Operator's labels: reading its pauses, and standing in for it where it is absent."""

from collections.abc import Mapping

from nodefacts_core.config.cluster import WORKLOADS, Config
from nodefacts_core.facts.model import MORE, Facts
from nodefacts_core.kube.syntax import NVIDIA

PRESENT = f"{NVIDIA}gpu.present"
DEPLOY = f"{NVIDIA}gpu.deploy."
_CLIENT, _NVSM = f"{DEPLOY}client", f"{DEPLOY}nvsm"
_WORKLOAD = f"{NVIDIA}gpu.workload.config"
_SANDBOX = ("sandbox-device-plugin", "sandbox-validator", "cc-manager", "client")
_OPERANDS = {
    "container": (
        *("driver", "container-toolkit", "device-plugin", "gpu-feature-discovery", "dcgm"),
        *("dcgm-exporter", "node-status-exporter", "operator-validator", "client"),
    ),
    "vm-passthrough": ("vfio-manager", "kata-manager", *_SANDBOX),
    "vm-vgpu": ("vgpu-manager", "vgpu-device-manager", *_SANDBOX),
}


def is_operators(key: str) -> bool:
    """Whether the Operator or one of its parts writes this label."""
    names = ("gpu-driver-upgrade", "mig.config", "vgpu.config", "cc.", "gpu.workload.")
    return key.startswith((PRESENT, DEPLOY, *(NVIDIA + name for name in names)))


def is_paused(node_labels: Mapping[str, str]) -> bool:
    """Whether NVML should be left alone, for a driver upgrade, a MIG change or a GPU's reset."""
    # NVSentinel sets this one before it resets a GPU.
    if node_labels.get(_CLIENT) == "false":
        return True
    return bool(paused_operands(node_labels))


def paused_operands(node_labels: Mapping[str, str]) -> list[str]:
    # This is asked in every step, and one search is much faster than one for each label.
    if "paused-for-" not in " ".join(node_labels.values()):
        return []
    # mig-manager 0.12 never takes its pause off nvsm.
    return [
        key
        for key, value in node_labels.items()
        if "paused-for-" in value and key.startswith(DEPLOY) and key != _NVSM
    ]


def chooses_its_operands(node_labels: Mapping[str, str]) -> bool:
    return _WORKLOAD in node_labels or node_labels.get(f"{DEPLOY}operands") == "false"


def operator_keys(facts: Facts, config: Config, labels: Mapping[str, str]) -> frozenset[str] | None:
    """The keys that should be `true` unless someone says otherwise. None means no opinion."""
    if not config.operator_labels:
        return None
    if not facts.instances("gpu.pci"):
        return None if MORE in facts.unread("gpu.pci") else frozenset()
    if labels.get(f"{DEPLOY}operands") == "false":
        return frozenset({PRESENT})
    asked = labels.get(_WORKLOAD, "")
    workload = asked if asked in WORKLOADS else config.default_workload
    operands = list(_OPERANDS[workload])
    is_guest = bool(labels.get(f"{NVIDIA}vgpu.host-driver-version"))
    if workload == "container" and labels.get(f"{NVIDIA}mig.capable") == "true" and not is_guest:
        operands.append("mig-manager")
    return frozenset({PRESENT, *(DEPLOY + operand for operand in operands)})
