"""What NVML answered, call by call. The fake NVML and snapshots use the same schema."""

import msgspec


class _Part(msgspec.Struct, omit_defaults=True, kw_only=True):
    pass


class Profile(_Part):
    index: int
    id: int


class MigDevice(_Part, kw_only=True):
    index: int
    gi_id: int = 0
    ci_id: int = 0
    gi_profile: Profile | None = None
    ci_profile: Profile | None = None
    attributes: dict[str, int] = {}


class Mig(_Part, kw_only=True):
    current: int = 0
    pending: int = 0
    max_devices: int = 7
    devices: list[MigDevice] = []


class Fabric(_Part, kw_only=True):
    cluster_uuid: str
    clique_id: int
    state: int = 3
    status: str = "SUCCESS"


class Device(_Part, kw_only=True):
    name: str | None = None
    uuid: str | None = None
    memory_bytes: int | None = None
    compute_capability: tuple[int, int] | None = None
    pci_bus_id: str | None = None
    vbios: str | None = None
    ecc: bool | None = None
    nvlinks: int | None = None
    fabric: Fabric | None = None
    mig: Mig | None = None
    # Function names without a version suffix, to codes without `NVML_ERROR_`.
    errors: dict[str, str] = {}


class Reading(_Part, kw_only=True):
    driver_version: str | None = None
    cuda_version: int | None = None
    devices: list[Device] = []
    errors: dict[str, str] = {}
