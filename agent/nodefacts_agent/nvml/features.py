"""From NVML's answers to features. An unsupported query leaves a gap; a failed one, a doubt."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nodefacts_agent.nvml.names import family, mig_profile
from nodefacts_agent.nvml.probe import MIG_ATTRIBUTES
from nodefacts_agent.nvml.probe_health import CALLS as HEALTH_CALLS
from nodefacts_agent.nvml.reading import NvmlDevice, Reading
from nodefacts_agent.nvml.states import states_of
from nodefacts_agent.sources.base import Unreadable, text
from nodefacts_core.facts.model import MORE, Feature, Instance

UNSUPPORTED = ("NOT_SUPPORTED", "FUNCTION_NOT_FOUND", "DEPRECATED")
_FABRIC_STATES = ("not-supported", "not-started", "in-progress", "completed")
# The feature and the elements that each call fills. Every other call is about MIG devices.
_FILLS = {
    "nvmlSystemGetDriverVersion": ("gpu.driver", "version"),
    "nvmlSystemGetCudaDriverVersion": ("gpu.driver", "cuda_version"),
    "nvmlDeviceGetUUID": ("gpu.identity", "uuid"),
    "nvmlDeviceGetSerial": ("gpu.identity", "serial"),
    "nvmlDeviceGetGpuFabricInfo": ("gpu.fabric", MORE),
    "nvmlDeviceGetMemoryInfo": ("gpu.device", "memory_mib"),
    "nvmlDeviceGetCudaComputeCapability": ("gpu.device", "compute_major compute_minor family"),
    "nvmlDeviceGetPciInfo": ("gpu.device", "pci_address numa_node"),
    "nvmlDeviceGetVbiosVersion": ("gpu.device", "vbios"),
    "nvmlDeviceGetEccMode": ("gpu.device", "ecc_enabled"),
    "nvmlDeviceGetNvLinkState": ("gpu.device", "nvlink_count"),
    "nvmlDeviceGetMigMode": ("gpu.device", "mig_capable mig_enabled mig_pending"),
}
_HINTS = {
    "NO_PERMISSION": "; the agent needs to run privileged",
    "LIB_RM_VERSION_MISMATCH": "; the library and the kernel module differ, so reload the driver",
    "DRIVER_NOT_LOADED": "; is the NVIDIA driver installed and loaded?",
}


@dataclass
class _FeatureBuilder:
    instances: list[Instance] = field(default_factory=list)
    unread: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


def failure(call: str, code: str) -> str:
    return f"{call} answered {code}{_HINTS.get(code, '')}"


def features_of(reading: Reading, pci: Sequence[Instance]) -> dict[str, Feature]:
    if code := reading.errors.get("nvmlDeviceGetCount"):
        raise Unreadable(failure("nvmlDeviceGetCount", code))
    names = ("driver", "device", "mig", "fabric", "identity", "lost", "state")
    builders = {f"gpu.{name}": _FeatureBuilder() for name in names}
    _note_failures(builders, "", reading.errors)
    numa = {gpu["address"]: gpu["numa_node"] for gpu in pci if "numa_node" in gpu}
    for index, device in enumerate(reading.devices):
        _add_device(builders, str(index), device, numa)
    features = {
        name: Feature(
            instances=builder.instances,
            unread=frozenset(builder.unread),
            notes=tuple(builder.notes),
        )
        for name, builder in builders.items()
    }
    driver = {} if reading.driver_version is None else {"version": reading.driver_version}
    if (cuda := reading.cuda_version) is not None:
        driver["cuda_version"] = f"{cuda // 1000}.{cuda % 1000 // 10}"
    driver |= {
        f"{prefix}{part}": number
        for prefix, whole in (("", driver.get("version")), ("cuda_", driver.get("cuda_version")))
        for part, number in zip(("major", "minor"), whole.split(".") if whole else (), strict=False)
    }
    gaps = features["gpu.driver"]
    unread = gaps.unread | ({MORE} if gaps.unread else set())
    return features | {"gpu.driver": Feature(attributes=driver, unread=unread, notes=gaps.notes)}


def sysfs_address(bus_id: str) -> str:
    """NVML spells the PCI domain with eight digits, and sysfs with at least four."""
    return re.sub(r"^0{1,4}(?=[0-9a-f]{4,}:)", "", bus_id.lower())


def _note_failures(
    builders: Mapping[str, _FeatureBuilder], where: str, errors: Mapping[str, str]
) -> None:
    for call, code in errors.items():
        if call in HEALTH_CALLS:
            builders["gpu.state"].notes.append(where + failure(call, code))
        elif code not in UNSUPPORTED or call not in _FILLS:
            feature, elements = _FILLS.get(call, ("gpu.mig", MORE))
            builders[feature].unread.update(elements.split())
            builders[feature].notes.append(where + failure(call, code))
            if call == "nvmlDeviceGetMigMode":
                builders["gpu.mig"].unread.add(MORE)


def _fatal_error(device: NvmlDevice) -> tuple[str, str] | None:
    """The call that shows a GPU to be unusable. One that fell off the bus answers UNKNOWN too."""
    for call, code in device.errors.items():
        if code == "GPU_IS_LOST" or call in ("nvmlDeviceGetHandleByIndex", "nvmlDeviceGetName"):
            if code in ("TIMEOUT", "NOT_READY", "NO_PERMISSION"):
                raise Unreadable(failure(call, code))
            return call, code
    return None


def _add_device(
    builders: Mapping[str, _FeatureBuilder], index: str, device: NvmlDevice, numa: Mapping[str, str]
) -> None:
    if fatal := _fatal_error(device):
        call, code = fatal
        builders["gpu.lost"].instances.append({"index": index, "call": call, "error": code})
        return
    _note_failures(builders, f"GPU {index}: ", device.errors)
    address = device.pci_bus_id and sysfs_address(device.pci_bus_id)
    gpu = {
        "index": index,
        "name": device.name,
        "memory_mib": str((device.memory_bytes or 0) >> 20 or "") or None,
        "pci_address": address,
        "numa_node": numa.get(address or ""),
        "vbios": device.vbios,
        "ecc_enabled": None if device.ecc is None else text(device.ecc),
        "nvlink_count": None if device.nvlinks is None else str(device.nvlinks),
    }
    major, minor = device.compute_capability or (0, 0)
    if major:
        gpu |= {
            "compute_major": str(major),
            "compute_minor": str(minor),
            "family": family(major, minor),
        }
    if (mig := device.mig) or device.errors.get("nvmlDeviceGetMigMode") in UNSUPPORTED:
        gpu["mig_capable"] = text(mig is not None)
        gpu["mig_enabled"] = text(bool(mig and mig.current))
        gpu["mig_pending"] = text(bool(mig and mig.pending))
    builders["gpu.device"].instances.append({k: v for k, v in gpu.items() if v is not None})
    identity = {"index": index, "uuid": device.uuid, "serial": device.serial}
    builders["gpu.identity"].instances.append({k: v for k, v in identity.items() if v})
    place = {"index": index} | ({"pci_address": address} if address else {})
    builders["gpu.state"].instances.append(place | states_of(device))
    if fabric := device.fabric:
        state = _FABRIC_STATES[fabric.state] if fabric.state in range(4) else str(fabric.state)
        builders["gpu.fabric"].instances.append(
            {
                "index": index,
                "cluster_uuid": fabric.cluster_uuid,
                "clique_id": str(fabric.clique_id),
                "state": state,
                "status": fabric.status,
            }
        )
    _add_mig_devices(builders["gpu.mig"], index, device)


def _add_mig_devices(builder: _FeatureBuilder, index: str, device: NvmlDevice) -> None:
    for mig in device.mig.devices if device.mig else ():
        memory = mig.attributes.get("memorySizeMB")
        if not (mig.gi_profile and mig.ci_profile and memory and device.memory_bytes):
            if MORE not in builder.unread:
                builder.notes.append(
                    f"GPU {index}: the profile of MIG device {mig.index} is not known"
                )
            builder.unread.add(MORE)
            continue
        profile = mig_profile(
            mig.gi_profile.index, mig.ci_profile.index, memory, device.memory_bytes
        )
        builder.instances.append(
            {
                "gpu_index": index,
                "gpu_name": device.name or "",
                "index": str(mig.index),
                "profile": profile,
                **{MIG_ATTRIBUTES[name]: str(value) for name, value in mig.attributes.items()},
            }
        )
