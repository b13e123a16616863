"""The settings that tell an agent how to look."""

from dataclasses import dataclass

from nodefacts_core.facts.catalog import source_of


@dataclass(frozen=True, slots=True)
class Settings:
    """The part of the cluster's configuration that one agent needs."""

    # Seconds between full rounds; 0 leaves only the events.
    interval: float = 60
    probe_timeout: float = 120
    disabled_sources: frozenset[str] = frozenset()
    kconfig_file: str = ""
    # The GPU Operator is changing the driver or MIG, and open NVML handles would block it.
    nvml_paused: bool = False
    # Pod interfaces change all day. They are worth a report only when a rule reads them.
    follow_virtual_interfaces: bool = False
    # Seconds for which the last LLDP neighbours stand once all have fallen silent.
    lldp_grace_period: float = 1800
    # The pause has lasted too long to be believed, so NVML is probed now and then all the same.
    pause_is_overdue: bool = False

    @property
    def may_probe(self) -> bool:
        return self.wants("gpu.device") and (self.pause_is_overdue or not self.nvml_paused)

    @property
    def may_probe_at_once(self) -> bool:
        return self.wants("gpu.device") and not self.nvml_paused

    def wants(self, feature: str) -> bool:
        # gpu.pci decides which agent runs on the node, so it cannot be turned off.
        return feature == "gpu.pci" or source_of(feature) not in self.disabled_sources
