"""The features that an agent reports, and the settings that tell it how to look."""

NVML_FEATURES = ("gpu.driver", "gpu.device", "gpu.mig", "gpu.fabric", "gpu.identity", "gpu.lost")

FEATURES = (
    "cpu.coprocessor",
    "cpu.cpuid",
    "cpu.cstate",
    "cpu.model",
    "cpu.pstate",
    "cpu.rdt",
    "cpu.security",
    "cpu.sst",
    "cpu.topology",
    "custom.file",
    "gpu.machine",
    "gpu.pci",
    *NVML_FEATURES,
    "kernel.config",
    "kernel.enabledmodule",
    "kernel.kvm",
    "kernel.loadedmodule",
    "kernel.selinux",
    "kernel.version",
    "local.feature",
    "local.label",
    "local.origin",
    "memory.hugepages",
    "memory.numa",
    "memory.nv",
    "memory.swap",
    "network.device",
    "network.infiniband",
    "network.lldp",
    "network.virtual",
    "pci.device",
    "storage.block",
    "system.dmiid",
    "system.name",
    "system.osrelease",
    "usb.device",
)


def source_of(feature: str) -> str:
    return feature.partition(".")[0]


SOURCES = frozenset(map(source_of, FEATURES))
