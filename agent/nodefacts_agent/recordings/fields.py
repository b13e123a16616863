"""The table of nvidia-smi's fields: where each stands in its output, and in NVML's answers."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from nodefacts_agent.nvml.features import sysfs_address

# A GPU's values by the names of fields. None is "not supported", and one that is left out is not
# recorded.
Values = dict[str, Any]


class Bits(NamedTuple):
    """A part of one of NVML's masks."""

    mask: str
    shift: int
    width: int


class Field(NamedTuple):
    # It is the path in `NvmlDevice`, unless the field is some bits of a mask.
    name: str
    # Raises ValueError or KeyError for a text that it does not know.
    parse: Callable[[str], Any]
    # Its keys in the text, the XML and the CSV, as `key_of` spells them.
    keys: tuple[str, ...]
    # It makes one value where an output has several of the keys.
    combine: Callable[[Iterable[Any]], Any] = max
    bits: Bits | None = None


def key_of(heading: str) -> str:
    """Drivers before 535 say "throttle" for "event"."""
    return re.sub(r"[^a-z0-9]+", "_", heading.lower()).strip("_").replace("throttle", "event")


def _one_of(words: Mapping[str, Any]) -> Callable[[str], Any]:
    return lambda text: words[key_of(text)]


def _matched(pattern: str, text: str) -> re.Match[str]:
    if found := re.fullmatch(pattern, text):
        return found
    raise ValueError(text)


def _number(text: str) -> int:
    return int(_matched(r"(?P<number>[0-9]{1,18})x?", text)["number"])


def _mebibytes(text: str) -> int:
    return int(_matched(r"(?P<number>[0-9]{1,9}) MiB", text)["number"])


def _version(text: str) -> tuple[int, int]:
    found = _matched(r"(?P<major>[0-9]{1,3})\.(?P<minor>[0-9]{1,2})", text)
    return int(found["major"]), int(found["minor"])


def _address(text: str) -> str:
    return sysfs_address(_matched(ADDRESS, text).group())


def _hex(text: str) -> str:
    return f"{int(text, 16):02x}"


def _device_id(text: str) -> str:
    return _matched(r"(?:0x)?(?P<device>[0-9A-Fa-f]{4})[0-9A-Fa-f]{4}", text)["device"].lower()


def _uuid(text: str) -> str:
    return _matched(r"[-0-9a-fA-F]{36}", text).group().lower()


def _status(text: str) -> str:
    return key_of(text).upper().removesuffix("_ERROR")


def _mistake(text: str) -> int:
    """One that has no number here is a mistake all the same."""
    known = {"none": 1, "sysguid": 2, "chassis": 3, "partition": 4, "nvlinks": 5, "location": 7}
    return next((number for word, number in known.items() if word in text.lower()), 15)


def _field(name: str, parse: Callable[[str], Any], *keys: str) -> Field:
    return Field(name, parse, keys)


def _reason(name: str, shift: int, under: str = "") -> Field:
    keys = (f"/{under}{name}", f"/clocks_event_reason_{name}", f"_{name}")
    spelt = tuple(f"clocks_event_reasons{key}" for key in keys)
    bits = Bits("throttle_reasons", shift, 1)
    return Field(name, _one_of({"not_active": 0, "active": 1}), spelt, bits=bits)


def _fabric(name: str, shift: int, parse: Callable[[str], int], width: int = 2) -> Field:
    keys = (f"fabric/health/{name}", f"fabric_health_{name}")
    return Field(f"fabric.{name}", parse, keys, bits=Bits("fabric.health_mask", shift, width))


ADDRESS = r"[0-9A-Fa-f]{4,8}:[0-9A-Fa-f]{2}:[0-9A-Fa-f]{2}\.[0-7]"
_YES = _one_of({"yes": True, "no": False})
_ENABLED = _one_of({"enabled": True, "disabled": False})
_MIG_MODE = _one_of({"enabled": 1, "disabled": 0})
_TRUE = _one_of({"true": 1, "false": 2})
# Older drivers answer "Reset Required" in place of an action. Their "No" shows no reset.
_ACTIONS = {"none": 0, "reset": 1, "gpu_reset": 1, "yes": 1, "no": None, "reboot": 2}
_ACTIONS |= {"node_reboot": 2, "drain_p2p": 3, "drain_and_reset": 4, "recover_imex_domain": 5}
_ACTIONS |= {"bus_reset": 6, "system_reboot": 7}
_GUESTS = {"none": 0, "pass_through": 1, "vgpu": 2, "host_vgpu": 3, "host_vsga": 4}
_UNCORRECTED = (
    *("dram_uncorrectable", "sram_uncorrectable", "sram_uncorrectable_parity"),
    *("sram_uncorrectable_sec_ded", "sram_uncorrectable_secded", "double_bit/total"),
)
_LINK, _XML_LINK = "pci/gpu_link_info", "pci/pci_gpu_link_info"

FIELDS = (
    _field("name", str, "product_name", "name"),
    _field("uuid", str, "gpu_uuid", "uuid"),
    _field("serial", str, "serial_number", "serial"),
    _field("pci_bus_id", _address, "pci/bus_id", "pci/pci_bus_id", "pci_bus_id"),
    _field("vbios", str, "vbios_version"),
    _field("memory_mib", _mebibytes, "fb_memory_usage/total", "memory_total"),
    _field("compute_capability", _version, "compute_cap"),
    _field("family", lambda text: key_of(text).replace("_", "-"), "product_architecture"),
    _field("ecc", _ENABLED, "ecc_mode/current", "ecc_mode/current_ecc", "ecc_mode_current"),
    _field("persistence", _ENABLED, "persistence_mode"),
    _field("c2c", _ENABLED, "gpu_c2c_mode", "c2c_mode"),
    _field("virtualization", _one_of(_GUESTS), "gpu_virtualization_mode/virtualization_mode"),
    *(
        _field(
            f"mig.{mode}", _MIG_MODE, f"mig_mode/{mode}", f"mig_mode/{mode}_mig", f"mig_mode_{mode}"
        )
        for mode in ("current", "pending")
    ),
    _field(
        "recovery_action",
        _one_of(_ACTIONS),
        *("gpu_recovery_action", "gpu_reset_status/reset_required"),
        "gpu_reset_status/drain_and_reset_recommended",
    ),
    Field(
        "ecc_uncorrected",
        _number,
        (
            *(f"ecc_errors/volatile/{kind}" for kind in _UNCORRECTED),
            "ecc_errors_uncorrected_volatile_total",
        ),
        combine=sum,
    ),
    _field(
        "sram_threshold_exceeded",
        _YES,
        "ecc_errors/aggregate/sram_threshold_exceeded",
        "ecc_errors_uncorrected_aggregate_sram_thresholdexceeded",
    ),
    *(
        _field(name, _YES, f"ecc_errors/{name}")
        for name in ("unrepairable_memory", "channel_repair_pending", "tpc_repair_pending")
    ),
    _field(
        "remapped_rows.uncorrectable",
        _number,
        *("remapped_rows/uncorrectable_error", "remapped_rows/remapped_row_unc"),
        "remapped_rows_uncorrectable",
    ),
    _field(
        "remapped_rows.pending",
        _YES,
        *("remapped_rows/pending", "remapped_rows/remapped_row_pending", "remapped_rows_pending"),
    ),
    _field(
        "remapped_rows.failure",
        _YES,
        *("remapped_rows/remapping_failure_occurred", "remapped_rows/remapped_row_failure"),
        "remapped_rows_failure",
    ),
    _field(
        "retired_pages.single_bit",
        _number,
        *("retired_pages/single_bit_ecc", "retired_pages_single_bit_ecc_count"),
        "retired_pages/multiple_single_bit_retirement/retired_count",
    ),
    _field(
        "retired_pages.double_bit",
        _number,
        *("retired_pages/double_bit_ecc", "retired_pages_double_bit_count"),
        "retired_pages/double_bit_retirement/retired_count",
    ),
    _field(
        "retired_pages.pending",
        _YES,
        *("retired_pages/pending_page_blacklist", "retired_pages/pending", "retired_pages_pending"),
        *("retired_pages/pending_blacklist", "retired_pages/pending_retirement"),
    ),
    _field(
        "inforom_corrupt", _one_of({"valid": False, "invalid": True}), "inforom_checksum_validation"
    ),
    _reason("hw_slowdown", 3),
    _reason("sw_thermal_slowdown", 5),
    _reason("hw_thermal_slowdown", 6, under="hw_slowdown/"),
    _reason("hw_power_brake_slowdown", 7, under="hw_slowdown/"),
    _field(
        "pcie.width",
        _number,
        *(f"{_LINK}/link_width/current", f"{_XML_LINK}/link_widths/current_link_width"),
        "pcie_link_width_current",
    ),
    _field(
        "pcie.max_width",
        _number,
        *(f"{_LINK}/link_width/max", f"{_XML_LINK}/link_widths/max_link_width"),
        "pcie_link_width_max",
    ),
    _field(
        "pcie.max_generation",
        _number,
        *(f"{_LINK}/pcie_generation/max", f"{_XML_LINK}/pcie_gen/max_link_gen"),
        "pcie_link_gen_max",
    ),
    _field("pcie.replays", _number, "pci/replays_since_reset", "pci/replay_counter"),
    _field(
        "fabric.state",
        _one_of({"not_started": 1, "in_progress": 2, "completed": 3}),
        *("fabric/state", "fabric_state"),
    ),
    _field("fabric.status", _status, "fabric/status", "fabric_status"),
    _field("fabric.clique_id", _number, "fabric/cliqueid", "fabric_cliqueid"),
    _field("fabric.cluster_uuid", _uuid, "fabric/clusteruuid", "fabric_clusteruuid"),
    _field(
        "fabric.health_summary",
        _one_of({"healthy": 1, "unhealthy": 2, "limited_capacity": 3}),
        *("fabric/health/summary", "fabric_health_summary"),
    ),
    _fabric("bandwidth", 0, _one_of({"degraded": 1, "full": 2})),
    _fabric("route_recovery_in_progress", 2, _TRUE),
    _fabric("route_unhealthy", 4, _TRUE),
    _fabric("access_timeout_recovery", 6, _TRUE),
    _fabric("incorrect_configuration", 8, _mistake, width=4),
    _fabric("partition_assigned", 12, _TRUE),
    # `nvidia-smi nvlink` gives these, so they have no key.
    _field("nvlinks", _number),
    *(_field(f"nvlink_errors.{kind}", _number) for kind in ("replay", "recovery", "crc")),
)
# A live reading takes these from sysfs.
PCI_FIELDS = (
    _field("pci_device", _device_id, "pci/device_id", "pci/pci_device_id", "pci_device_id"),
    _field("pci_class", _hex, "pci/base_classcode", "pci/pci_base_class", "pci_baseclass"),
    _field("pci_subclass", _hex, "pci/sub_classcode", "pci/pci_sub_class", "pci_subclass"),
)
_SHARED = "device_attributes/shared"
# These are of a MIG device, and have the names of the elements of `gpu.mig`.
MIG_FIELDS = (
    _field("index", _number, "index"),
    _field("gi_id", _number, "gpu_instance_id"),
    _field("memory_mib", _mebibytes, "fb_memory_usage/total", "shared_fb_memory_usage/total"),
    _field("multiprocessors", _number, f"{_SHARED}/multiprocessor_count"),
    _field("engines_copy", _number, f"{_SHARED}/copy_engine_count"),
    _field("engines_decoder", _number, f"{_SHARED}/decoder_count"),
    _field("engines_encoder", _number, f"{_SHARED}/encoder_count"),
    _field("engines_jpeg", _number, f"{_SHARED}/jpg_count"),
    _field("engines_ofa", _number, f"{_SHARED}/ofa_count"),
)
DRIVER_FIELDS = (
    _field(
        "driver_version",
        lambda text: _matched(r"[0-9.]{3,20}", text).group(),
        "driver_version",
        "kmd_version",
    ),
    _field("cuda_version", _version, "cuda_version", "cuda_umd_version"),
    _field("gpus", _number, "attached_gpus", "count"),
)
