"""NVML's sections, from what nvidia-smi has said. They go the same way as a probe's answers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import msgspec

from nodefacts_agent.nvml.features import features_of
from nodefacts_agent.nvml.names import FAMILY_NAMES
from nodefacts_agent.nvml.reading import NvmlDevice, Reading
from nodefacts_agent.recordings.fields import FIELDS, Values
from nodefacts_agent.recordings.mig import mig_instances
from nodefacts_agent.recordings.smi import RecordedGpu
from nodefacts_agent.signals.gpus import GpuHistory, Start
from nodefacts_core.base.text import count
from nodefacts_core.facts.devices import NO_CLUSTER
from nodefacts_core.facts.model import MORE, Feature

_FIRST_DRIVER_WITH_MIG = 450
# The elements that go unread where a GPU lacks a field, by feature and field.
_FILLS = {
    "gpu.device": {
        "name": "name",
        "memory_mib": "memory_mib",
        "compute_capability": "compute_major compute_minor",
        "family": "family",
        "pci_bus_id": "pci_address",
        "vbios": "vbios",
        "ecc": "ecc_enabled",
        "nvlinks": "nvlink_count",
        "mig.current": "mig_capable mig_enabled",
        "mig.pending": "mig_pending",
    },
    "gpu.identity": {"uuid": "uuid", "serial": "serial"},
    "gpu.fabric": {"fabric.state": MORE},
    "gpu.state": {
        "recovery_action": "recovery_action",
        "ecc_uncorrected": "ecc_uncorrected",
        "remapped_rows.pending": "remap_pending",
        "remapped_rows.failure": "remap_failure",
        "remapped_rows.uncorrectable": "remap_limit_near",
        "retired_pages.pending": "retirement_pending",
        "retired_pages.double_bit": "retirement_limit_reached",
        "sram_threshold_exceeded": "sram_threshold_exceeded",
        "unrepairable_memory": "unrepairable_memory",
        "channel_repair_pending": "repair_pending",
        "inforom_corrupt": "inforom_corrupt",
        "hw_slowdown": "slowing",
        "nvlinks": "nvlinks_up",
    },
}
# No output has these: the first needs sysfs, and the others the slot or several readings.
_NEVER_RECORDED = {
    "gpu.device": ("numa_node",),
    "gpu.state": ("max_link_width", "slowdown", "nvlink_errors", "pcie_replays"),
}


def nvml_features(driver: Values, gpus: Sequence[RecordedGpu]) -> dict[str, Feature]:
    major, _, _ = driver.get("driver_version", "").partition(".")
    for gpu in gpus:
        _complete(
            gpu.values, predates_mig=major.isdecimal() and int(major) < _FIRST_DRIVER_WITH_MIG
        )
    cuda_major, cuda_minor = driver.get("cuda_version", (0, 0))
    reading = Reading(
        driver_version=driver.get("driver_version"),
        cuda_version=cuda_major * 1000 + cuda_minor * 10 or None,
        devices=[_device(gpu) for gpu in gpus],
    )
    features = features_of(reading, ())
    features["gpu.state"] = GpuHistory().add(
        features["gpu.state"], reading.devices, reading.driver_version, Start.LONG_AGO, 0
    )
    answering = [gpu for gpu in gpus if "name" not in gpu.errors]
    for name, feature in features.items():
        instances = feature.instances and [
            _as_recorded(name, one, gpus) for one in feature.instances
        ]
        unread = frozenset(_unread(name, driver, gpus, answering))
        features[name] = replace(feature, instances=instances, unread=unread, notes=())
    slices = [mig_instances(gpu) for gpu in answering]
    features["gpu.mig"] = Feature(
        instances=[one for of_gpu in slices for one in of_gpu or ()],
        unread=frozenset({MORE} if None in slices or not is_whole(driver, gpus) else ()),
    )
    features["gpu.device"] = replace(features["gpu.device"], notes=tuple(_notes(driver, gpus)))
    return features


def is_whole(driver: Values, gpus: Sequence[RecordedGpu]) -> bool:
    """Whether the recording has all the GPUs. A listing has them all, unless its indexes skip."""
    if "gpus" in driver:
        return bool(driver["gpus"] == len(gpus))
    is_listed = all("pci_bus_id" not in gpu.values for gpu in gpus)
    return is_listed and [gpu.index for gpu in gpus] == list(range(len(gpus)))


def _complete(values: Values, predates_mig: bool) -> None:
    """Add what follows from the other values."""
    if predates_mig:
        values.setdefault("mig.current", None)
        values.setdefault("mig.pending", None)
    if values.get("family") not in FAMILY_NAMES:
        values.pop("family", None)
    if values.get("compute_capability"):
        values["family"] = None


def _device(gpu: RecordedGpu) -> NvmlDevice:
    device: dict[str, Any] = {}
    for field in FIELDS:
        if (value := gpu.values.get(field.name)) is None:
            continue
        part, _, key = (field.bits.mask if field.bits else field.name).rpartition(".")
        inside = device.setdefault(part, {}) if part else device
        inside[key] = inside.get(key, 0) | value << field.bits.shift if field.bits else value
    if "memory_mib" in device:
        device["memory_bytes"] = device["memory_mib"] << 20
    if "state" in (fabric := device.pop("fabric", {})):
        device["fabric"] = {"cluster_uuid": NO_CLUSTER, "clique_id": 0} | fabric
    if code := gpu.errors.get("name"):
        device["errors"] = {"nvmlDeviceGetName": code}
    elif gpu.values.get("mig.current", 0) is None:
        device["errors"] = {"nvmlDeviceGetMigMode": "NOT_SUPPORTED"}
    return msgspec.convert(device, NvmlDevice)


def _as_recorded(name: str, instance: Any, gpus: Sequence[RecordedGpu]) -> dict[str, str]:
    """The probe numbers GPUs by their place in its list, and a recording may lack some."""
    gpu = gpus[int(instance["index"])]
    found = {**instance, "index": str(gpu.index)}
    if name == "gpu.lost":
        # nvidia-smi names a lost GPU by its address, and does not say which call has failed.
        return {"pci_address": gpu.values["pci_bus_id"], "error": instance["error"]}
    if name == "gpu.device" and (family := gpu.values.get("family")):
        found["family"] = family
    return found


def _unread(
    name: str, driver: Values, gpus: Sequence[RecordedGpu], answering: Sequence[RecordedGpu]
) -> Iterator[str]:
    if name == "gpu.driver":
        if not {"driver_version", "cuda_version"} <= driver.keys():
            yield MORE
        return
    yield from _NEVER_RECORDED.get(name, ())
    if not is_whole(driver, gpus):
        yield MORE
    for field, elements in _FILLS.get(name, {}).items():
        if not answering or any(field not in gpu.values for gpu in answering):
            yield from elements.split()


def _notes(driver: Values, gpus: Sequence[RecordedGpu]) -> Iterator[str]:
    if len(gpus) < (attached := driver.get("gpus", 0)):
        yield (
            f"the machine has {count(attached, 'GPU')} and the recording holds {len(gpus)}, so the "
            "others are not judged"
        )
    for gpu in gpus:
        for field, text in gpu.strange.items():
            yield f"GPU {gpu.index}: {text} is not understood, so {field} counts as not recorded"
        if gpu.errors and "name" not in gpu.errors:
            yield f"GPU {gpu.index}: nvidia-smi could not read {', '.join(gpu.errors)}"
