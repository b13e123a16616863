"""What NVML answered, call by call. The fake NVML and snapshots use the same schema."""

import msgspec


class _NvmlStruct(msgspec.Struct, omit_defaults=True, kw_only=True):
    pass


class Profile(_NvmlStruct):
    index: int
    id: int


class MigDevice(_NvmlStruct, kw_only=True):
    index: int
    uuid: str | None = None
    gi_id: int = 0
    ci_id: int = 0
    gi_profile: Profile | None = None
    ci_profile: Profile | None = None
    attributes: dict[str, int] = {}


class Mig(_NvmlStruct, kw_only=True):
    current: int = 0
    pending: int = 0
    max_devices: int = 7
    devices: list[MigDevice] = []


class FabricInfo(_NvmlStruct, kw_only=True):
    cluster_uuid: str
    clique_id: int
    state: int = 3
    status: str = "SUCCESS"
    health_mask: int = 0
    health_summary: int = 0


class RemappedRows(_NvmlStruct, kw_only=True, forbid_unknown_fields=True):
    pending: bool = False
    failure: bool = False
    uncorrectable: int = 0


class RetiredPages(_NvmlStruct, kw_only=True, forbid_unknown_fields=True):
    pending: bool = False
    single_bit: int = 0
    double_bit: int = 0


class NvlinkErrors(_NvmlStruct, kw_only=True, forbid_unknown_fields=True):
    """Each counter is summed over the links that are up."""

    replay: int = 0
    recovery: int = 0
    crc: int = 0


class Pcie(_NvmlStruct, kw_only=True, forbid_unknown_fields=True):
    width: int | None = None
    max_width: int | None = None
    max_generation: int | None = None
    replays: int | None = None


class NvmlDevice(_NvmlStruct, kw_only=True):
    name: str | None = None
    uuid: str | None = None
    serial: str | None = None
    memory_bytes: int | None = None
    compute_capability: tuple[int, int] | None = None
    pci_bus_id: str | None = None
    # The number of its device file, as in /dev/nvidia0.
    minor: int | None = None
    vbios: str | None = None
    ecc: bool | None = None
    nvlinks: int | None = None
    fabric: FabricInfo | None = None
    mig: Mig | None = None
    persistence: bool | None = None
    # 0 is none, 1 passed through, 2 a vGPU, and 3 and 4 are hosts of vGPUs.
    virtualization: int | None = None
    c2c: bool | None = None
    # Health. None means that the driver or the GPU does not support the question.
    recovery_action: int | None = None
    remapped_rows: RemappedRows | None = None
    retired_pages: RetiredPages | None = None
    # Volatile: since the driver was loaded or the GPU reset.
    ecc_uncorrected: int | None = None
    sram_threshold_exceeded: bool | None = None
    unrepairable_memory: bool | None = None
    channel_repair_pending: bool | None = None
    tpc_repair_pending: bool | None = None
    inforom_corrupt: bool | None = None
    throttle_reasons: int | None = None
    nvlink_errors: NvlinkErrors | None = None
    pcie: Pcie | None = None
    # Function names without a version suffix, to codes without `NVML_ERROR_`.
    errors: dict[str, str] = {}


class Reading(_NvmlStruct, kw_only=True):
    driver_version: str | None = None
    cuda_version: int | None = None
    devices: list[NvmlDevice] = []
    errors: dict[str, str] = {}
