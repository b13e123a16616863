"""The probe's questions about one GPU's health. All are passive, and any may be unsupported."""

import ctypes
from collections.abc import Sequence
from typing import Any

# The ids for nvmlDeviceGetFieldValues. None is above 250, where drivers number fields differently.
ECC_UNCORRECTED = 4
RETIRED_SINGLE_BIT, RETIRED_DOUBLE_BIT, RETIRED_PENDING = 29, 30, 31
PCIE_REPLAYS = 94
REMAPPED_UNCORRECTABLE, REMAPPED_PENDING, REMAPPED_FAILURE = 143, 144, 145
RECOVERY_ACTION = 230
# These are asked of each link. NVLink 5 has only the last two, for good and failed recoveries.
NVLINK_ERRORS = {161: "replay", 162: "recovery", 163: "crc", 213: "recovery", 214: "recovery"}
_OF_THE_GPU = (
    *(ECC_UNCORRECTED, RETIRED_SINGLE_BIT, RETIRED_DOUBLE_BIT, RETIRED_PENDING, PCIE_REPLAYS),
    *(REMAPPED_UNCORRECTABLE, REMAPPED_PENDING, REMAPPED_FAILURE, RECOVERY_ACTION),
)
# The member of nvmlValue_t for each nvmlValueType_t.
_MEMBERS = ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")
# The ways in which a driver or a GPU says that it does not have something.
_LACKING = (
    *("NOT_SUPPORTED", "FUNCTION_NOT_FOUND", "DEPRECATED", "NO_PERMISSION", "NOT_FOUND"),
    *("INVALID_ARGUMENT", "ARGUMENT_VERSION_MISMATCH"),
)
CALLS = (
    *("nvmlDeviceGetFieldValues", "nvmlDeviceGetRemappedRows", "nvmlDeviceGetSramEccErrorStatus"),
    *("nvmlDeviceGetUnrepairableMemoryFlag_v1", "nvmlDeviceGetCurrentClocksEventReasons"),
    *("nvmlDeviceGetCurrentClocksThrottleReasons", "nvmlDeviceGetCurrPcieLinkWidth"),
    *("nvmlDeviceGetMaxPcieLinkWidth", "nvmlDeviceGetMaxPcieLinkGeneration"),
    *("nvmlDeviceGetRepairStatus", "nvmlDeviceValidateInforom", "nvmlDeviceGetC2cModeInfoV1"),
    *("nvmlDeviceGetVirtualizationMode", "nvmlDeviceGetPersistenceMode"),
)
_CORRUPT = "CORRUPTED_INFOROM"


def read_health(
    caller: Any, handle: Any, links: Sequence[int], is_thorough: bool
) -> dict[str, Any]:
    """Return the health fields of `reading.NvmlDevice`."""

    def ask(name: str, *args: Any) -> Any:
        # An older binding lacks the newest calls.
        if not hasattr(caller.nvml, name):
            return None
        return caller(name, handle, *args, expected=_LACKING)

    per_link = [(field, link) for field in NVLINK_ERRORS for link in links]
    values = ask("nvmlDeviceGetFieldValues", [*_OF_THE_GPU, *per_link]) or ()
    fields = _summed(values)
    # The call works although some of its fields fail, and those must not look unsupported.
    for code in {one.nvmlReturn for one in values} - {0}:
        caller.note("nvmlDeviceGetFieldValues", code, expected=_LACKING)
    sram = caller.nvml.c_nvmlEccSramErrorStatus_v1_t()
    has_sram = ask("nvmlDeviceGetSramEccErrorStatus", ctypes.byref(sram)) is not None
    unrepairable = ask("nvmlDeviceGetUnrepairableMemoryFlag_v1")
    # Drivers before 535 have the call under its earlier name.
    if (reasons := ask("nvmlDeviceGetCurrentClocksEventReasons")) is None:
        reasons = ask("nvmlDeviceGetCurrentClocksThrottleReasons")
    link_errors: dict[str, int] = {}
    for field in fields.keys() & NVLINK_ERRORS.keys():
        link_errors[NVLINK_ERRORS[field]] = link_errors.get(NVLINK_ERRORS[field], 0) + fields[field]
    channel, tpc = ask("nvmlDeviceGetRepairStatus") or (None, None)
    c2c, rows = ask("nvmlDeviceGetC2cModeInfoV1"), ask("nvmlDeviceGetRemappedRows")
    pcie = {
        "width": ask("nvmlDeviceGetCurrPcieLinkWidth"),
        "max_width": ask("nvmlDeviceGetMaxPcieLinkWidth"),
        "max_generation": ask("nvmlDeviceGetMaxPcieLinkGeneration"),
        "replays": fields.get(PCIE_REPLAYS),
    }
    return {
        "recovery_action": fields.get(RECOVERY_ACTION),
        "ecc_uncorrected": fields.get(ECC_UNCORRECTED),
        "remapped_rows": _remapped_rows(rows, fields),
        "retired_pages": _retired_pages(fields),
        "sram_threshold_exceeded": bool(sram.bThresholdExceeded) if has_sram else None,
        "unrepairable_memory": _flag(unrepairable),
        "channel_repair_pending": _flag(channel),
        "tpc_repair_pending": _flag(tpc),
        "inforom_corrupt": _is_inforom_corrupt(caller, handle, is_thorough),
        "persistence": _flag(ask("nvmlDeviceGetPersistenceMode")),
        "virtualization": ask("nvmlDeviceGetVirtualizationMode"),
        "c2c": _flag(c2c and c2c.isC2cEnabled),
        "throttle_reasons": reasons,
        "nvlink_errors": link_errors or None,
        "pcie": {name: value for name, value in pcie.items() if value is not None} or None,
    }


def _flag(answer: int | None) -> bool | None:
    return None if answer is None else bool(answer)


def _is_inforom_corrupt(caller: Any, handle: Any, is_thorough: bool) -> bool | None:
    """Validating it reads the flash, which takes 70 ms on an H100. Other calls may tell too."""
    name = "nvmlDeviceValidateInforom"
    if is_thorough:
        caller(name, handle)
    if refused := [call for call, code in caller.errors.items() if code == _CORRUPT]:
        for call in refused:
            del caller.errors[call]
        return True
    if caller.errors.get(name) in _LACKING:
        del caller.errors[name]
        return None
    return False if is_thorough and name not in caller.errors else None


def _summed(values: Any) -> dict[int, int]:
    """The fields that were answered, each summed over its links."""
    fields: dict[int, int] = {}
    for one in values:
        if one.nvmlReturn == 0 and one.valueType < len(_MEMBERS):
            number = int(getattr(one.value, _MEMBERS[one.valueType]))
            fields[one.fieldId] = fields.get(one.fieldId, 0) + number
    return fields


def _remapped_rows(answer: Any, fields: dict[int, int]) -> dict[str, Any] | None:
    # NVML documents the call as unsupported while a GPU has MIG instances.
    if answer is not None:
        _correctable, uncorrectable, pending, failure = answer
    elif REMAPPED_PENDING in fields or REMAPPED_FAILURE in fields:
        uncorrectable = fields.get(REMAPPED_UNCORRECTABLE, 0)
        pending, failure = fields.get(REMAPPED_PENDING), fields.get(REMAPPED_FAILURE)
    else:
        return None
    return {"uncorrectable": uncorrectable, "pending": bool(pending), "failure": bool(failure)}


def _retired_pages(fields: dict[int, int]) -> dict[str, Any] | None:
    if fields.keys().isdisjoint((RETIRED_SINGLE_BIT, RETIRED_DOUBLE_BIT, RETIRED_PENDING)):
        return None
    return {
        "single_bit": fields.get(RETIRED_SINGLE_BIT, 0),
        "double_bit": fields.get(RETIRED_DOUBLE_BIT, 0),
        "pending": bool(fields.get(RETIRED_PENDING)),
    }
