"""Everything that decides a node's labels, apart from the node and its facts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from nodefacts_core.base.cache import Cache
from nodefacts_core.config.cluster import Config
from nodefacts_core.config.device_plugin import GpuConfigs
from nodefacts_core.facts.catalog import SOURCES
from nodefacts_core.facts.memo import Memo
from nodefacts_core.facts.model import Facts, Section, ok
from nodefacts_core.facts.nodefeature import NodeFeature
from nodefacts_core.facts.settings import Settings
from nodefacts_core.health.baseline import AMD, NVIDIA
from nodefacts_core.health.checks import CHECKS
from nodefacts_core.health.expectation import Expectations
from nodefacts_core.health.faults import Tuning
from nodefacts_core.health.reading import Reading
from nodefacts_core.health.record import read_record
from nodefacts_core.labelers.nvidia.operator import is_paused
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import Output, OutputKey
from nodefacts_core.node.ownership import HEALTH_RECORD
from nodefacts_core.rules.model import Rule
from nodefacts_core.rules.of_health import ids_of_health_rules
from nodefacts_core.rules.parse import parse_worker_rules
from nodefacts_core.topology.sources.files import Wiring

# Each source that reads a driver has the faults of one vendor.
_VENDORS = {"gpu": NVIDIA, "amd": AMD}
RDMA_OWNER = "sources.builtin"
RDMA_RULES = parse_worker_rules(
    [
        {
            "name": "rdma.capable",
            "labels": {"rdma.capable": "true"},
            "matchFeatures": [{"feature": "pci.device", "matchExpressions": ["vendor=15b3"]}],
        },
        {
            "name": "rdma.available",
            "labels": {"rdma.available": "true"},
            "matchFeatures": [
                {"feature": "kernel.loadedmodule", "matchExpressions": ["ib_uverbs", "rdma_ucm"]}
            ],
        },
    ],
    "the built-in rules",
    owner=RDMA_OWNER,
)


@dataclass(frozen=True)
class Policy:
    config: Config = field(default_factory=Config)
    gpu_configs: GpuConfigs = field(default_factory=GpuConfigs)
    # NodeFeatureRule objects by name.
    rule_objects: Mapping[str, Sequence[Rule]] = field(default_factory=dict)
    # Features that something other than these rules reads, such as a NodeFeatureGroup.
    also_read: frozenset[str] = frozenset()
    wiring: Wiring = field(default_factory=Wiring)

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(rule for _, rules in sorted(self.rule_objects.items()) for rule in rules)

    @cached_property
    def rules_of_health(self) -> frozenset[str]:
        return ids_of_health_rules(self.rules)

    @cached_property
    def host_outputs(self) -> Cache[dict[OutputKey, Output]]:
        """What each section gives under this policy, by its name and content."""
        return Cache(20_000)

    @cached_property
    def readings(self) -> Memo[Reading]:
        """What like nodes have in common of the evidence for their health."""
        return Memo(2000, lambda reading: 1 + len(reading.nvidia.states))

    @cached_property
    def expectations(self) -> Expectations:
        return Expectations(self.config.expectations)

    @cached_property
    def tuning(self) -> Tuning:
        disabled = self.config.disabled_checks
        # Without the source `health`, only what the source `gpu` shows by itself is judged.
        if "health" in self.disabled:
            disabled |= CHECKS.keys() - {"gpu-lost"}
        vendors = {vendor for source, vendor in _VENDORS.items() if source in self.disabled}
        return Tuning(
            frozenset(disabled),
            dict(self.config.xid_levels),
            frozenset(vendors),
            self.config.repeats,
            self.config.repeat_window,
        )

    @cached_property
    def labelled(self) -> frozenset[str]:
        return self.config.labelled

    @cached_property
    def disabled(self) -> frozenset[str]:
        return SOURCES - self.config.discovered

    @cached_property
    def _reads_virtual_interfaces(self) -> bool:
        read = self.also_read.union(*(r.reads for r in (*self.rules, *self.config.custom_rules)))
        return "network.virtual" in read

    @cached_property
    def _sources(self) -> Settings:
        return Settings(disabled_sources=self.disabled)

    def settings(self, node: LabelledNode | None = None, facts: Facts | None = None) -> Settings:
        files = facts.attributes("custom.file").values() if facts else ()
        has_pause = node is not None and is_paused(node.labels)
        record = read_record(node.annotations.get(HEALTH_RECORD)) if node and has_pause else None
        return Settings(
            interval=self.config.interval,
            probe_timeout=self.config.probe_timeout,
            disabled_sources=self.disabled,
            kconfig_file=self.config.kconfig_file,
            nvml_paused=has_pause,
            follow_virtual_interfaces=self._reads_virtual_interfaces
            or any("network.virtual" in text.lower() for text in files),
            lldp_grace_period=self.config.lldp_grace_period,
            pause_is_overdue=record is not None and record.is_pause_overdue,
        )

    def discovers(self, feature: str) -> bool:
        return self._sources.wants(feature)

    def own_facts(self, report: Facts) -> Facts:
        """A report without the sources that are turned off."""
        if not self.disabled:
            return report
        return Facts({name: section for name, section in report.items() if self.discovers(name)})

    def published_facts(self, own: Facts, third_parties: Iterable[NodeFeature]) -> Facts:
        """What NodeFeatureRules see: the agent's facts, with third parties' laid over them."""
        facts = Facts(own)
        for entry in self.config.withheld_features:
            for name in own:
                if name == entry or (entry.endswith("*") and name.startswith(entry[:-1])):
                    facts.pop(name, None)
        for third_party in third_parties:
            for name, feature in third_party.features.items():
                base = facts[name]
                if base.feature:
                    facts[name] = Section(base.state, base.feature.merged(feature), base.reason)
                elif not base.blind:
                    facts[name] = ok(feature)
        return facts
