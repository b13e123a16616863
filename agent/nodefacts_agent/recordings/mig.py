"""The MIG devices of a recorded GPU, as instances of `gpu.mig`."""

import re
from collections import Counter

from nodefacts_agent.nvml.names import GPU_INSTANCE_PROFILES, mig_profile
from nodefacts_agent.nvml.probe import MIG_ATTRIBUTES
from nodefacts_agent.recordings.fields import Values
from nodefacts_agent.recordings.smi import RecordedGpu

_PROFILE = re.compile(r"(?:(?P<compute>[0-9])c\.)?(?P<gpu>[0-9])g\.")
# On these, an instance has a copy engine for each of its slices, and 14 or more SMs for each.
_COUNTABLE_FAMILIES = ("ampere", "hopper")
_FEWEST_SMS_A_SLICE = 14
_MOST_SLICES = 7


def mig_instances(gpu: RecordedGpu) -> list[dict[str, str]] | None:
    """Return None if the recording does not show them, or does not decide their profiles."""
    if "mig.current" not in gpu.values:
        return None
    instances = []
    for index, device in sorted(gpu.mig_devices.items()):
        profile = device.get("profile") or _profile_by_engines(gpu, device)
        if not (slices := _PROFILE.match(profile)):
            return None
        attributes = {"slices_gi": slices["gpu"], "slices_ci": slices["compute"] or slices["gpu"]}
        for name in MIG_ATTRIBUTES.values():
            if device.get(name) is not None:
                attributes[name] = str(device[name])
        parent = {"gpu_index": str(gpu.index), "gpu_name": gpu.values.get("name") or ""}
        instances.append(parent | {"index": str(index), "profile": profile} | attributes)
    return instances


def _profile_by_engines(gpu: RecordedGpu, device: Values) -> str:
    """Only `nvidia-smi -L` names a profile. This gives none where it would be a guess."""
    memory, whole = device.get("memory_mib"), gpu.values.get("memory_mib")
    slices = min(device.get("engines_copy") or 0, _MOST_SLICES)
    sharers = Counter(one.get("gi_id") for one in gpu.mig_devices.values())[device.get("gi_id")]
    has_all_its_sms = (device.get("multiprocessors") or 0) >= slices * _FEWEST_SMS_A_SLICE
    is_countable = gpu.values.get("family") in _COUNTABLE_FAMILIES
    if not (memory and whole and is_countable and has_all_its_sms and sharers == 1):
        return ""
    # A whole GPU has the media engines anyway. A part that has them is another profile.
    suffix = ".me" if device.get("engines_ofa") and memory < whole * 0.75 else ""
    if (slices, suffix) not in GPU_INSTANCE_PROFILES:
        return ""
    plain = GPU_INSTANCE_PROFILES.index((slices, ""))
    return mig_profile(plain, plain, memory, whole << 20) + suffix
