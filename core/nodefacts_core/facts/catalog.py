"""The features that an agent reports, and the settings that tell it how to look."""

from dataclasses import dataclass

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


@dataclass(frozen=True, slots=True)
class Settings:
    """The part of the cluster's configuration that one agent needs."""

    # Seconds between full rounds; 0 leaves only the events.
    interval: float = 60
    probe_timeout: float = 20
    disabled_sources: frozenset[str] = frozenset()
    kconfig_file: str = ""
    # The GPU Operator is changing the driver or MIG, and open NVML handles would block it.
    nvml_paused: bool = False
    # Pod interfaces change all day. They are worth a report only when a rule reads them.
    follow_virtual_interfaces: bool = False
    # Seconds for which the last LLDP neighbours stand once all have fallen silent.
    lldp_grace_period: float = 1800

    def wants(self, feature: str) -> bool:
        # gpu.pci decides which agent runs on the node, so it cannot be turned off.
        return feature == "gpu.pci" or source_of(feature) not in self.disabled_sources
