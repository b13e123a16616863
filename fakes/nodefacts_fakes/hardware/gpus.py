"""Descriptions of GPUs, as `--gpus` and snapshots give them, and the fake NVML that serves one."""

import re
from pathlib import Path

import msgspec

from nodefacts_agent.host.reader import Host
from nodefacts_agent.nvml.library import Finder, Launch
from nodefacts_agent.nvml.names import COMPUTE_INSTANCE_PROFILES, GPU_INSTANCE_PROFILES
from nodefacts_agent.nvml.probe import MIG_ATTRIBUTES
from nodefacts_agent.nvml.reading import NvmlDevice, Reading
from nodefacts_agent.sources.base import Unreadable
from nodefacts_core.base.errors import BadInput, did_you_mean, quoted
from nodefacts_core.parsing.documents import MAX_FILE_BYTES, parse_mapping
from nodefacts_core.parsing.fields import as_list, as_mapping, as_struct

# These describe a device's files in sysfs, which come from the root.
_SYSFS_FIELDS = ("pci_class", "pci_config")


def parse_gpus(data: bytes, name: str) -> Reading | None:
    """Read a description of GPUs. None stands for a machine without the library."""
    document = parse_mapping(data, name)
    if "nvml" not in document:
        raise BadInput(f"{name} has no `nvml` key; for a machine with no NVML write `nvml: null`")
    if document["nvml"] is None:
        return None
    where = f"{name}: nvml"
    body = as_mapping(document["nvml"], where, Reading.__struct_fields__)
    for device in as_list(body.get("devices"), f"{where}.devices"):
        _read_masks(device)
    reading = as_struct(body, Reading, where)
    for device in body.get("devices", ()):
        as_mapping(device, f"{where}.devices", (*NvmlDevice.__struct_fields__, *_SYSFS_FIELDS))
    for errors in (reading.errors, *(device.errors for device in reading.devices)):
        _check_errors(errors, where)
    for device in reading.devices:
        _check_device(device, where)
    return reading


def _read_masks(device: object) -> None:
    """People write a mask in hex, as NVIDIA's documents do."""
    if not isinstance(device, dict):
        return
    for part, key in ((device, "throttle_reasons"), (device.get("fabric"), "health_mask")):
        if isinstance(part, dict) and re.fullmatch("0[xX][0-9a-fA-F]{1,16}", str(part.get(key))):
            part[key] = int(part[key], 16)


def _check_errors(errors: dict[str, str], where: str) -> None:
    if not errors:
        return
    # Only here, so that an agent with healthy fake GPUs stays as small as a real one.
    from nodefacts_fakes.hardware import nvml

    calls = [name for name in vars(nvml.Answers) if name.startswith("nvml")]
    for call, code in errors.items():
        for word, known in ((call, calls), (code, nvml.ERROR_CODES)):
            if word not in known:
                raise BadInput(
                    f"{where}: errors: {quoted(word)} is unknown{did_you_mean(word, known)}"
                )


def _check_device(device: NvmlDevice, where: str) -> None:
    if device.fabric and not re.fullmatch(r"(-?[0-9a-fA-F]){32}", device.fabric.cluster_uuid):
        raise BadInput(f"{where}: cluster_uuid must be a UUID of 32 hex digits")
    for mig in device.mig.devices if device.mig else ():
        as_mapping(mig.attributes, f"{where}: the attributes of a MIG device", MIG_ATTRIBUTES)
        for profile, known in (
            (mig.gi_profile, GPU_INSTANCE_PROFILES),
            (mig.ci_profile, COMPUTE_INSTANCE_PROFILES),
        ):
            if profile and profile.index not in range(len(known)):
                raise BadInput(f"{where}: a profile's index must be from 0 to {len(known) - 1}")


def fixed_nvml(reading: Reading | None) -> Finder:
    launch = Launch("nodefacts_fakes.hardware.nvml", stdin=msgspec.json.encode(reading))
    return lambda _host, _has_gpu: launch if reading else None


def nvml_from_file(path: Path) -> Finder:
    """The file is read again every round, so editing it changes the GPUs under a running agent."""

    def read() -> Reading | None:
        try:
            with path.open("rb") as file:
                return parse_gpus(file.read(MAX_FILE_BYTES + 1), str(path))
        except OSError as error:
            raise BadInput(f"cannot read {path}: {error.strerror}; check --gpus") from None

    def find(host: Host, has_gpu: bool) -> Launch | None:
        try:
            return fixed_nvml(read())(host, has_gpu)
        except BadInput as error:
            raise Unreadable(str(error)) from None

    read()
    return find
