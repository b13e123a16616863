"""The child process: ask NVML once, print what it answered, and exit.

The answer has the shape of `reading.Reading`. It is built from plain dicts, because this
process starts every round and should import as little as it can.
"""

import ctypes
import gc
import json
import os
import signal
import sys
import time
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

from nodefacts_agent.nvml.names import COMPUTE_INSTANCE_PROFILES, GPU_INSTANCE_PROFILES
from nodefacts_agent.nvml.probe_health import read_health

MIG_ATTRIBUTES = {
    "multiprocessorCount": "multiprocessors",
    "sharedCopyEngineCount": "engines_copy",
    "sharedDecoderCount": "engines_decoder",
    "sharedEncoderCount": "engines_encoder",
    "sharedJpegCount": "engines_jpeg",
    "sharedOfaCount": "engines_ofa",
    "gpuInstanceSliceCount": "slices_gi",
    "computeInstanceSliceCount": "slices_ci",
    "memorySizeMB": "memory_mib",
}
# Written to stderr once nvmlInit has returned, to tell a slow start from a hang.
STARTED = b"NVML has started\n"
# The exit status when no library could be loaded.
NO_LIBRARY = 3
# While this variable is set, the probe leaves out what is slow and seldom changes.
QUICK = "NODEFACTS_QUICK_PROBE"
# The fabric's states "not started" and "in progress".
JOINING = (1, 2)
_LONGEST_JOINING = 10
_LONGEST_ALARM = 2**31 - 1
_BAD_INDEX = ("NOT_FOUND", "INVALID_ARGUMENT")
_NO_SUCH_INDEX = (*_BAD_INDEX, "NOT_SUPPORTED")


class NvmlCaller:
    """Calls NVML. A call that fails gives None and is noted under its name."""

    def __init__(self, nvml: Any) -> None:
        self.nvml = nvml
        self.errors: dict[str, str] = {}

    def __call__(self, name: str, *args: Any, expected: tuple[str, ...] = ()) -> Any:
        try:
            answer = getattr(self.nvml, name)(*args)
        except self.nvml.NVMLError as error:
            self.note(name, error.value, expected)
            return None
        except UnicodeDecodeError:
            # Some drivers return bytes that are not text, and the binding decodes them itself.
            self.errors[name] = "UNKNOWN"
            return None
        return answer.decode(errors="replace") if isinstance(answer, bytes) else answer

    def note(self, name: str, number: int, expected: tuple[str, ...]) -> None:
        if (code := _code_name(self.nvml, number)) not in expected:
            self.errors[name] = code


@cache
def _code_name(nvml: Any, code: int) -> str:
    names = (name for name in dir(nvml) if name.startswith("NVML_ERROR_"))
    name = next((name for name in names if getattr(nvml, name) == code), "UNKNOWN")
    return name.removeprefix("NVML_ERROR_") if code else "SUCCESS"


def read(
    nvml: Any, is_thorough: bool = True, on_start: Callable[[], object] = lambda: None
) -> dict[str, Any]:
    ask = NvmlCaller(nvml)
    ask("nvmlInit")
    if ask.errors:
        return {"errors": ask.errors}
    on_start()
    indexes = range(ask("nvmlDeviceGetCount") or 0)
    devices = [_device(nvml, index, is_thorough) for index in indexes]
    _let_join(nvml, devices)
    reading = {
        "driver_version": ask("nvmlSystemGetDriverVersion"),
        "cuda_version": ask("nvmlSystemGetCudaDriverVersion"),
        "devices": devices,
        "errors": ask.errors,
    }
    NvmlCaller(nvml)("nvmlShutdown")
    return reading


def _let_join(nvml: Any, devices: list[dict[str, Any]]) -> None:
    """Without persistence mode a probe may start a GPU, which then joins its fabric anew."""
    deadline = time.monotonic() + _LONGEST_JOINING
    for index, device in enumerate(devices):
        is_waited_for = device.get("persistence") is False and not (device["mig"] or {}).get(
            "current"
        )
        while is_waited_for and _is_joining(device) and time.monotonic() < deadline:
            time.sleep(0.25)
            ask = NvmlCaller(nvml)
            handle = ask("nvmlDeviceGetHandleByIndex", index)
            device["fabric"] = (handle and _fabric(ask, handle)) or device["fabric"]


def _is_joining(device: dict[str, Any]) -> bool:
    return device["fabric"] is not None and device["fabric"]["state"] in JOINING


def _device(nvml: Any, index: int, is_thorough: bool) -> dict[str, Any]:
    ask = NvmlCaller(nvml)
    handle = ask("nvmlDeviceGetHandleByIndex", index)
    if ask.errors:
        return {"errors": ask.errors}
    memory, pci = ask("nvmlDeviceGetMemoryInfo", handle), ask("nvmlDeviceGetPciInfo", handle)
    ecc, _pending = ask("nvmlDeviceGetEccMode", handle) or (None, None)
    bus_id = pci and pci.busId
    links = _active_links(ask, handle)
    device = {
        "name": ask("nvmlDeviceGetName", handle),
        "uuid": ask("nvmlDeviceGetUUID", handle),
        "serial": ask("nvmlDeviceGetSerial", handle, expected=("NO_PERMISSION",)),
        "memory_bytes": memory and memory.total,
        "compute_capability": ask("nvmlDeviceGetCudaComputeCapability", handle),
        "pci_bus_id": bus_id.decode() if isinstance(bus_id, bytes) else bus_id,
        # Only pods are found by this, so its failure must cast no doubt on a label.
        "minor": NvmlCaller(nvml)("nvmlDeviceGetMinorNumber", handle),
        "vbios": ask("nvmlDeviceGetVbiosVersion", handle),
        "ecc": None if ecc is None else bool(ecc),
        "nvlinks": None if links is None else len(links),
        "fabric": _fabric(ask, handle),
        "mig": _mig(ask, handle),
        "errors": ask.errors,
    }
    return device | read_health(ask, handle, links or [], is_thorough)


def _active_links(ask: NvmlCaller, handle: Any) -> list[int] | None:
    name = "nvmlDeviceGetNvLinkState"
    links = range(ask.nvml.NVML_NVLINK_MAX_LINKS)
    states = [ask(name, handle, link, expected=_NO_SUCH_INDEX) for link in links]
    if name in ask.errors:
        return None
    if all(state is None for state in states):
        # Asked again to note NOT_SUPPORTED, which must not look like links that are down.
        ask(name, handle, 0, expected=_BAD_INDEX)
    return [link for link in links if states[link] == 1]


def _fabric(ask: NvmlCaller, handle: Any) -> dict[str, Any] | None:
    name, info = "nvmlDeviceGetGpuFabricInfo", ask.nvml.c_nvmlGpuFabricInfo_t()
    ask(name, handle, ctypes.byref(info))
    # NVML 13 deprecates that call. Its successor is missing from older drivers.
    if ask.errors.get(name) in ("FUNCTION_NOT_FOUND", "DEPRECATED"):
        newer, info = NvmlCaller(ask.nvml), ask.nvml.c_nvmlGpuFabricInfo_v2_t()
        newer("nvmlDeviceGetGpuFabricInfoV", handle, ctypes.byref(info))
        del ask.errors[name]
        for code in newer.errors.values():
            ask.errors[name] = code
    if name in ask.errors:
        return None
    digits = bytes(info.clusterUuid).hex()
    parts = (digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:])
    return {
        "cluster_uuid": "-".join(parts),
        "clique_id": info.cliqueId,
        "state": info.state,
        "status": _code_name(ask.nvml, info.status),
        **_fabric_health(ask.nvml, handle),
    }


def _fabric_health(nvml: Any, handle: Any) -> dict[str, int]:
    """An older driver lacks the summary, or the mask too. For both, 0 means "not supported"."""
    name, info = "nvmlDeviceGetGpuFabricInfoV", nvml.c_nvmlGpuFabricInfo_v3_t()
    if NvmlCaller(nvml)(name, handle, ctypes.byref(info)) is not None:
        return {"health_mask": info.healthMask, "health_summary": info.healthSummary}
    info = nvml.c_nvmlGpuFabricInfo_v2_t()
    NvmlCaller(nvml)(name, handle, ctypes.byref(info))
    return {"health_mask": info.healthMask}


def _mig(ask: NvmlCaller, handle: Any) -> dict[str, Any] | None:
    if (mode := ask("nvmlDeviceGetMigMode", handle)) is None:
        return None
    current, pending = mode
    count = (ask("nvmlDeviceGetMaxMigDeviceCount", handle) or 0) if current else 0
    devices = [_mig_device(ask, handle, index) for index in range(count)]
    return {
        "current": current,
        "pending": pending,
        "max_devices": count,
        "devices": [device for device in devices if device],
    }


def _mig_device(ask: NvmlCaller, parent: Any, index: int) -> dict[str, Any] | None:
    # The indexes have gaps.
    handle = ask("nvmlDeviceGetMigDeviceHandleByIndex", parent, index, expected=_BAD_INDEX)
    if handle is None:
        return None
    gi_id = ask("nvmlDeviceGetGpuInstanceId", handle)
    ci_id = ask("nvmlDeviceGetComputeInstanceId", handle)
    attributes = ask("nvmlDeviceGetAttributes", handle)
    device = {
        "index": index,
        "uuid": NvmlCaller(ask.nvml)("nvmlDeviceGetUUID", handle),
        "gi_id": gi_id or 0,
        "ci_id": ci_id or 0,
        "attributes": {name: getattr(attributes, name) for name in MIG_ATTRIBUTES if attributes},
    }
    if None in (gi_id, ci_id) or (gi := ask("nvmlDeviceGetGpuInstanceById", parent, gi_id)) is None:
        return device
    if (ci := ask("nvmlGpuInstanceGetComputeInstanceById", gi, ci_id)) is None:
        return device

    # Version 1 of both calls, which every driver with MIG has.
    def gi_info(profile: int) -> Any:
        name = "nvmlDeviceGetGpuInstanceProfileInfo"
        return ask(name, parent, profile, 1, expected=_NO_SUCH_INDEX)

    def ci_info(profile: int) -> Any:
        name = "nvmlGpuInstanceGetComputeInstanceProfileInfo"
        return ask(name, gi, profile, 0, 1, expected=_NO_SUCH_INDEX)

    gi_count, ci_count = len(GPU_INSTANCE_PROFILES), len(COMPUTE_INSTANCE_PROFILES)
    return device | {
        "gi_profile": _profile(ask("nvmlGpuInstanceGetInfo", gi), gi_info, gi_count),
        "ci_profile": _profile(ask("nvmlComputeInstanceGetInfo", ci), ci_info, ci_count),
    }


def _profile(instance: Any, info_at: Callable[[int], Any], count: int) -> dict[str, int] | None:
    """An instance knows its profile's id. The name comes from the index, another number."""
    for index in range(count if instance else 0):
        if (info := info_at(index)) and info.id == instance.profileId:
            return {"index": index, "id": info.id}
    return None


def serve(load: Callable[[], Any], timeout: float) -> None:
    # Ends a hung probe even if the agent has died and cannot.
    signal.alarm(min(int(timeout) + 5, _LONGEST_ALARM))
    gc.disable()
    # The library may print, and the answer must not be mixed with that.
    with os.fdopen(os.dup(1), "w") as answer:
        os.dup2(2, 1)
        answer.write(
            json.dumps(read(load(), QUICK not in os.environ, lambda: os.write(2, STARTED)))
        )
    # Tearing down the binding's thousands of objects would cost more than the reading.
    os._exit(0)


def _real_nvml(libraries: list[str]) -> Any:
    # The binding imports this to look for the library, which is done here instead. It would
    # bring in a fifth of what the probe costs.
    sys.modules["ctypes.util"] = SimpleNamespace(find_library=lambda _: None)  # type: ignore[assignment]
    import pynvml

    # ctypes would bind every symbol at once. NVIDIA's own tools bind lazily, so a library that
    # works for them may have symbols that cannot be bound.
    libc = ctypes.CDLL(None)
    libc.dlopen.restype, libc.dlerror.restype = ctypes.c_void_p, ctypes.c_char_p
    for path in libraries:
        if handle := libc.dlopen(os.fsencode(path), os.RTLD_LAZY):
            pynvml.nvmlLib = ctypes.CDLL(path, handle=handle)
            break
        os.write(2, libc.dlerror() + b"\n")
    else:
        # Left alone, the binding would now load this machine's library, whatever the root is.
        sys.exit(NO_LIBRARY)
    return pynvml


if __name__ == "__main__":
    _, timeout, *paths = sys.argv
    serve(lambda: _real_nvml(paths), float(timeout))
