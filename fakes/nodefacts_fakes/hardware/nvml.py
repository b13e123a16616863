"""A stand-in for the `pynvml` module, below the real probe. It runs in the probe's child.

It answers from a description in the schema of `Reading`. Constants, structs and exceptions are
the real binding's. Besides NVML's own codes, an error may be HANG or CRASH.
"""

import json
import os
import signal
import sys
from dataclasses import dataclass
from typing import Any

import pynvml

from nodefacts_agent.nvml.probe import serve

Spec = dict[str, Any]

_PREFIX = "NVML_ERROR_"
ERROR_CODES = (
    "HANG",
    "CRASH",
    *(n.removeprefix(_PREFIX) for n in dir(pynvml) if n.startswith(_PREFIX)),
)


@dataclass(eq=False)
class Handle:
    gpu: Spec
    # Set on the handle of a MIG device, a GPU instance or a compute instance.
    mig: Spec


def _error(code: str) -> Exception:
    error: Exception = pynvml.NVMLError(getattr(pynvml, _PREFIX + code))
    return error


def _given(spec: Spec, key: str) -> Any:
    if spec.get(key) is None:
        raise _error("NOT_SUPPORTED")
    return spec[key]


def _filled(struct: Any, **members: Any) -> Any:
    for name, value in members.items():
        getattr(struct, name)  # A real struct would accept a misspelt field in silence.
        setattr(struct, name, value)
    return struct


class Answers:
    """The calls that the probe makes, with the binding's parameters."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec

    def nvmlInit(self) -> None:
        return None

    def nvmlShutdown(self) -> None:
        return None

    def nvmlSystemGetDriverVersion(self) -> Any:
        return _given(self._spec, "driver_version")

    def nvmlSystemGetCudaDriverVersion(self) -> Any:
        return _given(self._spec, "cuda_version")

    def nvmlDeviceGetCount(self) -> int:
        return len(self._spec.get("devices", ()))

    def nvmlDeviceGetHandleByIndex(self, index: int) -> Handle:
        return Handle(self._spec["devices"][index], {})

    def nvmlDeviceGetName(self, handle: Handle) -> Any:
        return _given(handle.gpu, "name")

    def nvmlDeviceGetUUID(self, handle: Handle) -> Any:
        return _given(handle.mig or handle.gpu, "uuid")

    def nvmlDeviceGetMinorNumber(self, handle: Handle) -> Any:
        """The driver numbers its cards as it finds them, which is mostly the order of NVML too."""
        minor = handle.gpu.get("minor")
        return self._spec["devices"].index(handle.gpu) if minor is None else minor

    def nvmlDeviceGetSerial(self, handle: Handle) -> Any:
        return _given(handle.gpu, "serial")

    def nvmlDeviceGetVbiosVersion(self, handle: Handle) -> Any:
        return _given(handle.gpu, "vbios")

    def nvmlDeviceGetMemoryInfo(self, handle: Handle) -> Any:
        return _filled(pynvml.c_nvmlMemory_t(), total=_given(handle.gpu, "memory_bytes"))

    def nvmlDeviceGetCudaComputeCapability(self, handle: Handle) -> tuple[int, ...]:
        return tuple(_given(handle.gpu, "compute_capability"))

    def nvmlDeviceGetPciInfo(self, handle: Handle) -> Any:
        return _filled(pynvml.nvmlPciInfo_t(), busId=_given(handle.gpu, "pci_bus_id")[:31])

    def nvmlDeviceGetEccMode(self, handle: Handle) -> list[int]:
        return [int(_given(handle.gpu, "ecc"))] * 2

    def nvmlDeviceGetNvLinkState(self, device: Handle, link: int) -> int:
        if link >= _given(device.gpu, "nvlinks"):
            raise _error("INVALID_ARGUMENT")
        return 1

    def nvmlDeviceGetGpuFabricInfo(self, device: Handle, gpuFabricInfo: Any) -> int:
        fabric, info = _given(device.gpu, "fabric"), gpuFabricInfo._obj
        info.clusterUuid[:] = bytes.fromhex(fabric["cluster_uuid"].replace("-", ""))
        status = getattr(pynvml, f"NVML_ERROR_{fabric.get('status')}", pynvml.NVML_SUCCESS)
        _filled(info, cliqueId=fabric["clique_id"], state=fabric.get("state", 3), status=status)
        return 0

    def nvmlDeviceGetGpuFabricInfoV(self, device: Handle, gpuFabricInfo: Any) -> int:
        self.nvmlDeviceGetGpuFabricInfo(device, gpuFabricInfo)
        fabric, info = device.gpu["fabric"], gpuFabricInfo._obj
        _filled(info, healthMask=fabric.get("health_mask", 0))
        if isinstance(info, pynvml.c_nvmlGpuFabricInfo_v3_t):
            _filled(info, healthSummary=fabric.get("health_summary", 0))
        return 0

    def nvmlDeviceGetFieldValues(self, handle: Handle, fieldIds: list[Any]) -> list[Any]:
        known = _fields(handle.gpu)
        return [_field_value(asked, known) for asked in fieldIds]

    def nvmlDeviceGetRemappedRows(self, device: Handle) -> tuple[int, ...]:
        rows = _given(device.gpu, "remapped_rows")
        return (0, *(int(rows.get(name, 0)) for name in ("uncorrectable", "pending", "failure")))

    def nvmlDeviceGetSramEccErrorStatus(self, device: Handle, status: Any) -> int:
        _filled(status._obj, bThresholdExceeded=_given(device.gpu, "sram_threshold_exceeded"))
        return 0

    def nvmlDeviceGetUnrepairableMemoryFlag_v1(self, device: Handle) -> int:
        return int(_given(device.gpu, "unrepairable_memory"))

    def nvmlDeviceGetRepairStatus(self, device: Handle) -> list[int]:
        pending = [device.gpu.get(f"{part}_repair_pending") for part in ("channel", "tpc")]
        if pending == [None, None]:
            raise _error("NOT_SUPPORTED")
        return [int(bool(one)) for one in pending]

    def nvmlDeviceValidateInforom(self, handle: Handle) -> None:
        if _given(handle.gpu, "inforom_corrupt"):
            raise _error("CORRUPTED_INFOROM")

    def nvmlDeviceGetC2cModeInfoV1(self, handle: Handle) -> Any:
        return _filled(pynvml.c_nvmlC2cModeInfo_v1_t(), isC2cEnabled=_given(handle.gpu, "c2c"))

    def nvmlDeviceGetVirtualizationMode(self, handle: Handle) -> Any:
        return _given(handle.gpu, "virtualization")

    def nvmlDeviceGetPersistenceMode(self, handle: Handle) -> int:
        return int(_given(handle.gpu, "persistence"))

    def nvmlDeviceGetCurrentClocksEventReasons(self, handle: Handle) -> Any:
        return _given(handle.gpu, "throttle_reasons")

    nvmlDeviceGetCurrentClocksThrottleReasons = nvmlDeviceGetCurrentClocksEventReasons

    def nvmlDeviceGetCurrPcieLinkWidth(self, handle: Handle) -> Any:
        return _given(_given(handle.gpu, "pcie"), "width")

    def nvmlDeviceGetMaxPcieLinkWidth(self, handle: Handle) -> Any:
        return _given(_given(handle.gpu, "pcie"), "max_width")

    def nvmlDeviceGetMaxPcieLinkGeneration(self, handle: Handle) -> Any:
        return _given(_given(handle.gpu, "pcie"), "max_generation")

    def nvmlDeviceGetMigMode(self, device: Handle) -> list[int]:
        mig = _given(device.gpu, "mig")
        return [mig.get("current", 0), mig.get("pending", 0)]

    def nvmlDeviceGetMaxMigDeviceCount(self, device: Handle) -> Any:
        return device.gpu["mig"].get("max_devices", 7)

    def nvmlDeviceGetMigDeviceHandleByIndex(self, device: Handle, index: int) -> Handle:
        return _instance(device.gpu, index=index)

    def nvmlDeviceGetGpuInstanceId(self, device: Handle) -> Any:
        return device.mig.get("gi_id", 0)

    def nvmlDeviceGetComputeInstanceId(self, device: Handle) -> Any:
        return device.mig.get("ci_id", 0)

    def nvmlDeviceGetAttributes(self, device: Handle) -> Any:
        return _filled(pynvml.c_nvmlDeviceAttributes(), **_given(device.mig, "attributes"))

    def nvmlDeviceGetGpuInstanceById(self, device: Handle, gpuInstanceId: int) -> Handle:
        return _instance(device.gpu, gi_id=gpuInstanceId)

    def nvmlGpuInstanceGetComputeInstanceById(
        self, gpuInstance: Handle, computeInstanceId: int
    ) -> Handle:
        gi_id = gpuInstance.mig.get("gi_id", 0)
        return _instance(gpuInstance.gpu, gi_id=gi_id, ci_id=computeInstanceId)

    def nvmlGpuInstanceGetInfo(self, gpuInstance: Handle) -> Any:
        profile = _given(gpuInstance.mig, "gi_profile")
        return _filled(pynvml.c_nvmlGpuInstanceInfo_t(), profileId=profile["id"])

    def nvmlComputeInstanceGetInfo(self, computeInstance: Handle) -> Any:
        profile = _given(computeInstance.mig, "ci_profile")
        return _filled(pynvml.c_nvmlComputeInstanceInfo_t(), profileId=profile["id"])

    def nvmlDeviceGetGpuInstanceProfileInfo(
        self, device: Handle, profile: int, version: int
    ) -> Any:
        found = _profile_id(device.gpu["mig"]["devices"], "gi_profile", profile)
        return _filled(pynvml.c_nvmlGpuInstanceProfileInfo_t(), id=found)

    def nvmlGpuInstanceGetComputeInstanceProfileInfo(
        self, device: Handle, profile: int, engProfile: int, version: int
    ) -> Any:
        inside = [
            m for m in device.gpu["mig"]["devices"] if m.get("gi_id") == device.mig.get("gi_id")
        ]
        found = _profile_id(inside, "ci_profile", profile)
        return _filled(pynvml.c_nvmlComputeInstanceProfileInfo_t(), id=found)


def _fields(gpu: Spec) -> dict[int, int | None]:
    known = {
        pynvml.NVML_FI_DEV_GET_GPU_RECOVERY_ACTION: gpu.get("recovery_action"),
        pynvml.NVML_FI_DEV_ECC_DBE_VOL_TOTAL: gpu.get("ecc_uncorrected"),
        pynvml.NVML_FI_DEV_PCIE_REPLAY_COUNTER: gpu.get("pcie", {}).get("replays"),
    }
    if (rows := gpu.get("remapped_rows")) is not None:
        known[pynvml.NVML_FI_DEV_REMAPPED_UNC] = rows.get("uncorrectable", 0)
        known[pynvml.NVML_FI_DEV_REMAPPED_PENDING] = rows.get("pending", 0)
        known[pynvml.NVML_FI_DEV_REMAPPED_FAILURE] = rows.get("failure", 0)
    if (pages := gpu.get("retired_pages")) is not None:
        known[pynvml.NVML_FI_DEV_RETIRED_SBE] = pages.get("single_bit", 0)
        known[pynvml.NVML_FI_DEV_RETIRED_DBE] = pages.get("double_bit", 0)
        known[pynvml.NVML_FI_DEV_RETIRED_PENDING] = pages.get("pending", 0)
    if (errors := gpu.get("nvlink_errors")) is not None:
        known |= _link_counters(errors, gpu.get("compute_capability") or (0, 0))
    return known


def _link_counters(errors: Spec, compute_capability: tuple[int, int]) -> dict[int, int]:
    """As in nvml.h, Blackwell's NVLink 5 counts only recoveries, under ids of their own."""
    major, _minor = compute_capability
    if major >= 10:
        return {
            pynvml.NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_SUCCESSFUL_EVENTS: errors.get(
                "recovery", 0
            ),
            pynvml.NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS: 0,
        }
    return {
        pynvml.NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY: errors.get("replay", 0),
        pynvml.NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY: errors.get("recovery", 0),
        pynvml.NVML_FI_DEV_NVLINK_ERROR_DL_CRC: errors.get("crc", 0),
    }


def _field_value(asked: int | tuple[int, int], known: dict[int, int | None]) -> Any:
    field, link = asked if isinstance(asked, tuple) else (asked, 0)
    answer = _filled(pynvml.c_nvmlFieldValue_t(), fieldId=field, scopeId=link)
    if (number := known.get(field)) is None:
        return _filled(answer, nvmlReturn=pynvml.NVML_ERROR_NOT_SUPPORTED)
    # The first link has all of a GPU's errors.
    answer.value.ullVal = 0 if link else number
    return _filled(answer, valueType=pynvml.NVML_VALUE_TYPE_UNSIGNED_LONG_LONG)


def _instance(gpu: Spec, **ids: int) -> Handle:
    for mig in gpu["mig"].get("devices", ()):
        if all(mig.get(name, 0) == number for name, number in ids.items()):
            return Handle(gpu, mig)
    raise _error("NOT_FOUND")


def _profile_id(devices: list[Spec], kind: str, index: int) -> Any:
    ids = {str(mig[kind]["index"]): mig[kind]["id"] for mig in devices if mig.get(kind)}
    return _given(ids, str(index))


class FakeNvml:
    """The module as the probe sees it: `Answers`, with the described errors put in front."""

    def __init__(self, spec: Spec) -> None:
        self._answers, self._errors = Answers(spec), spec.get("errors", {})

    def __dir__(self) -> list[str]:
        return dir(pynvml)

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("nvml"):
            return getattr(pynvml, name)

        def call(*args: Any) -> Any:
            if args and isinstance(args[0], Handle):
                self._fail_if_told(name, args[0].gpu)
            else:
                self._fail_if_told(name, {})
            answer = getattr(self._answers, name)(*args)
            if isinstance(answer, Handle):
                self._fail_if_told(name, answer.gpu)
            return answer

        return call

    def _fail_if_told(self, name: str, gpu: Spec) -> None:
        code = gpu.get("errors", {}).get(name) or self._errors.get(name)
        if code == "HANG":
            signal.pause()
        if code == "CRASH":
            os.kill(os.getpid(), signal.SIGKILL)
        if code:
            raise _error(code)


if __name__ == "__main__":
    serve(lambda: FakeNvml(json.load(sys.stdin)), float(sys.argv[1]))
