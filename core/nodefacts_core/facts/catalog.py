"""The table of features. A feature's name is its source, a dot, and a word."""

from dataclasses import dataclass, replace

# What earlier rules have given. It is made in the master, so it is no row of the table.
BACKREFERENCES = "rule.matched"
# The hardware's faults. The master makes this one too, from the other features and the record.
FAULTS = "health.fault"
FAULT_FIELDS = ("component", "device", "check", "level", "remedy", "detail")
# Each accelerator's nearest RDMA adapter. The master makes it from their places on PCI.
AFFINITY = "accelerator.affinity"
PCI_FIELDS = ("class", "vendor", "device", "subsystem_vendor", "subsystem_device")
USB_FIELDS = ("class", "vendor", "device", "serial")
_ALL = ("*",)
_SERIAL_NUMBERS = ("*serial", "*uuid", "*asset_tag")
_INTERFACE = ("name", "operstate", "speed", "mtu")


@dataclass(frozen=True, slots=True, kw_only=True)
class FeatureSpec:
    name: str
    # Each attribute becomes a label with this prefix. Other kinds of labels need a labeler.
    label_prefix: str = ""
    # The names of its elements, if they are a closed set. Rules are checked against them.
    elements: tuple[str, ...] | None = None
    is_flags_only: bool = False
    # Globs of the attributes that differ between two machines of one class.
    per_node: tuple[str, ...] = ()
    # Globs of the attributes that a rollout of a driver, a kernel or firmware changes.
    versions: tuple[str, ...] = ()
    # Globs of the attributes that no two nodes share. Rules and health read them, but labelers are
    # not handed them, so that like nodes can share one plan.
    only_for_rules: tuple[str, ...] = ()
    is_from_nvml: bool = False
    # A section with more entries is unknown. For features that cost the master work for each.
    most_entries: int | None = None


def _cpu(word: str, label_prefix: str = "", elements: tuple[str, ...] | None = None) -> FeatureSpec:
    name = f"cpu.{word}"
    return FeatureSpec(name=name, label_prefix=label_prefix, elements=elements, most_entries=2000)


def _nvml(
    word: str,
    elements: tuple[str, ...] | None = None,
    per_node: tuple[str, ...] = (),
    versions: tuple[str, ...] = (),
) -> FeatureSpec:
    return FeatureSpec(
        name=f"gpu.{word}",
        elements=elements,
        per_node=per_node,
        versions=versions,
        is_from_nvml=True,
        most_entries=1024,
    )


def _small(
    name: str,
    elements: tuple[str, ...] | None = None,
    per_node: tuple[str, ...] = (),
    versions: tuple[str, ...] = (),
) -> FeatureSpec:
    return FeatureSpec(
        name=name, elements=elements, per_node=per_node, versions=versions, most_entries=1024
    )


def _health(word: str, elements: tuple[str, ...]) -> FeatureSpec:
    return _small(f"health.{word}", elements)


_TABLE = (
    _small(
        "accelerator.device",
        (
            *("vendor", "model", "address", "vendor_id", "device_id", "revision", "driver"),
            *("numa_node", "pci_path"),
        ),
    ),
    _small("amd.card", versions=("vbios",)),
    _small("amd.driver", ("version", "src_version"), versions=_ALL),
    _small("amd.gpu"),
    FeatureSpec(
        name="amd.identity",
        per_node=("unique_id", "serial"),
        only_for_rules=_ALL,
        most_entries=1024,
    ),
    _cpu("coprocessor", "cpu-coprocessor."),
    _cpu("cpuid"),
    _cpu("cstate", "cpu-cstate."),
    _cpu("model", "cpu-model.", elements=("vendor_id", "family", "id", "hypervisor")),
    _cpu("pstate", "cpu-pstate."),
    _cpu("rdt"),
    _cpu("security"),
    _cpu("sst", "cpu-power.sst_"),
    _cpu("topology", elements=("hardware_multithreading", "socket_count")),
    FeatureSpec(name="custom.file", most_entries=1000),
    _small("gaudi.host", per_node=("product_serial",), versions=("driver_version", "fw_*")),
    FeatureSpec(name="gpu.machine", most_entries=1024),
    FeatureSpec(name="gpu.pci", versions=("vgpu_host_*",), most_entries=1024),
    _nvml("driver", versions=_ALL),
    _nvml(
        "device",
        elements=(
            *("index", "name", "memory_mib", "compute_major", "compute_minor", "family"),
            *("pci_address", "numa_node", "mig_capable", "mig_enabled", "mig_pending"),
            *("nvlink_count", "ecc_enabled", "vbios"),
        ),
        versions=("vbios",),
    ),
    _nvml("mig"),
    _nvml("fabric", per_node=("cluster_uuid", "clique_id")),
    replace(_nvml("identity", per_node=("uuid", "serial")), only_for_rules=_ALL),
    _nvml("lost"),
    FeatureSpec(
        name="gpu.state",
        elements=(
            *("index", "pci_address", "recovery_action", "ecc_uncorrected"),
            *("remap_pending", "remap_failure", "remap_limit_near", "unrepairable_memory"),
            *("sram_threshold_exceeded", "retirement_pending", "retirement_limit_reached"),
            *("slowdown", "slowing", "nvlinks_up", "nvlink_errors", "fabric_health_mask"),
            *("settling", "starting", "link_width", "max_link_width", "pcie_replays"),
            *("repair_pending", "inforom_corrupt", "fabric_health", "virtualization", "host_link"),
        ),
        is_from_nvml=True,
        most_entries=1024,
    ),
    FeatureSpec(
        name="health.boot",
        elements=("id", "starting", "driver_line", "log"),
        per_node=("id", "driver_line"),
        only_for_rules=_ALL,
        most_entries=100,
    ),
    FeatureSpec(
        name="health.log",
        elements=(
            *("kind", "device", "code", "severity", "recovery_action", "text"),
            *("boot", "first", "last", "age", "probed", "recovered"),
        ),
        only_for_rules=_ALL,
        most_entries=1024,
    ),
    _health(
        "pci",
        (
            *("component", "device", "model", "driver", "pci_path", "role", "link", "aer"),
            *("link_width", "max_link_width", "link_speed", "max_link_speed", "rdma_function"),
            *("uplink", "uplink_width", "max_uplink_width", "uplink_speed", "max_uplink_speed"),
        ),
    ),
    _health(
        "port",
        (
            *("name", "port", "device", "state", "phys_state", "rate", "link", "settling"),
            *("flapping", "symbol_errors", "symbol_counter"),
        ),
    ),
    FeatureSpec(name="kernel.config"),
    FeatureSpec(name="kernel.enabledmodule", is_flags_only=True),
    FeatureSpec(name="kernel.kvm"),
    FeatureSpec(name="kernel.loadedmodule", is_flags_only=True),
    FeatureSpec(name="kernel.selinux"),
    FeatureSpec(
        name="kernel.version",
        label_prefix="kernel-version.",
        elements=("full", "major", "minor", "revision"),
        versions=_ALL,
        most_entries=100,
    ),
    FeatureSpec(name="local.feature", most_entries=5000),
    FeatureSpec(name="local.label", most_entries=5000),
    FeatureSpec(name="local.origin", most_entries=5000),
    FeatureSpec(name="memory.hugepages"),
    FeatureSpec(name="memory.numa", elements=("is_numa", "node_count")),
    FeatureSpec(name="memory.nv"),
    _small("memory.size", ("total_gib",)),
    FeatureSpec(name="memory.swap"),
    _small(
        "network.adapter",
        (
            *("name", "address", "interface", "firmware", "board_id", "hca_type", "numa_node"),
            "pci_path",
        ),
        versions=("firmware",),
    ),
    _small("network.driver", ("mofed_version",), versions=_ALL),
    FeatureSpec(name="network.device", elements=(*_INTERFACE, "sriov_numvfs", "sriov_totalvfs")),
    FeatureSpec(
        name="network.infiniband",
        elements=("name", "node_guid", "port", "link_layer", "state", "rate"),
        per_node=("*guid",),
        only_for_rules=("*guid",),
        most_entries=1024,
    ),
    FeatureSpec(
        name="network.lldp",
        elements=("interface", "chassis_id", "port_id", "system_name", "bridge", "rdma"),
        per_node=_ALL,
        only_for_rules=_ALL,
        most_entries=256,
    ),
    FeatureSpec(name="network.virtual", elements=_INTERFACE, only_for_rules=_ALL),
    FeatureSpec(
        name="pci.device",
        elements=(*PCI_FIELDS, "sriov_totalvfs", "iommu_group/type", "iommu/intel-iommu/version"),
        most_entries=10_000,
    ),
    FeatureSpec(name="storage.block", elements=("name", "dax", "rotational", "nr_zones", "zoned")),
    FeatureSpec(
        name="system.dmiid",
        per_node=_SERIAL_NUMBERS,
        only_for_rules=_SERIAL_NUMBERS,
        versions=("bios_version", "bios_date"),
    ),
    FeatureSpec(name="system.name", per_node=_ALL, only_for_rules=_ALL),
    FeatureSpec(name="system.osrelease", versions=("*VERSION*", "PRETTY_NAME", "BUILD_ID")),
    FeatureSpec(name="usb.device", elements=USB_FIELDS, per_node=("serial",), most_entries=5000),
)


def source_of(feature: str) -> str:
    return feature.partition(".")[0]


SPECS = {spec.name: spec for spec in _TABLE}
FEATURES = tuple(SPECS)
NVML_FEATURES = tuple(spec.name for spec in _TABLE if spec.is_from_nvml)
SOURCES = frozenset(map(source_of, FEATURES))
# A list of sources that was written for NFD can name only these, so it turns off no other.
NFD_SOURCES = frozenset(
    {"cpu", "custom", "kernel", "local", "memory", "network", "pci", "storage", "system", "usb"}
)


def is_vfio_driver(driver: str) -> bool:
    """Whether a PCI driver passes its device to a guest. Vendors' variants of vfio-pci count."""
    return driver.replace("_", "-").endswith("vfio-pci")
