"""The cluster's configuration: the keys of NFD's worker and master, and ours."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from nodefacts_core.base.errors import BadInput, did_you_mean, quoted
from nodefacts_core.config.expect import parse_expectations
from nodefacts_core.config.plugin_setup import MIG_STRATEGIES
from nodefacts_core.config.table import ConfigKey, Ignored, Table, keys_of, read_keys, setting
from nodefacts_core.config.topology import KEY_SETS, parse_keys
from nodefacts_core.config.values import (
    USUAL_FALLBACKS,
    as_checks,
    as_classes,
    as_condition_type,
    as_fallbacks,
    as_interval,
    as_own_taint_key,
    as_pattern,
    as_share,
    as_switch_pattern,
    as_taint_key,
    as_wait,
    as_xid_levels,
)
from nodefacts_core.config.wrapped import unwrap_config
from nodefacts_core.facts.catalog import NFD_SOURCES, PCI_FIELDS, SOURCES, USB_FIELDS
from nodefacts_core.health.checks import Level
from nodefacts_core.health.expectation import Expectation
from nodefacts_core.kube.selectors import Selector, parse_selector
from nodefacts_core.kube.syntax import STATUS_TAINT_NS, is_subdomain
from nodefacts_core.parsing import fields
from nodefacts_core.parsing.loose import Struct, skipping
from nodefacts_core.parsing.patterns import Pattern
from nodefacts_core.rules import dialect
from nodefacts_core.rules.model import Rule
from nodefacts_core.rules.parse import parse_worker_rules

WORKLOADS = ("container", "vm-passthrough", "vm-vgpu")

_CPUID_BLACKLIST = (
    "AVX10 BMI1 BMI2 CLMUL CMOV CX16 ERMS F16C HTT LZCNT MMX MMXEXT NX POPCNT RDRAND RDSEED "
    "RDTSCP SGX SGXLC SSE SSE2 SSE3 SSE4 SSE42 SSSE3 TDX_GUEST"
)
_OPERATOR_READS = (
    *("pci-10de.present", "pci-0300_10de.present", "pci-0302_10de.present", "pci-15b3.present"),
    *("system-os_release.ID", "system-os_release.VERSION_ID", "system-os_release.VERSION_ID.major"),
    *("system-os_release.OSTREE_VERSION", "kernel-version.full"),
)
DEFAULT_PROTECTED = (
    *_OPERATOR_READS,
    *("gpu-pci", "nvidia.com/gpu.product", "nvidia.com/gpu.count", "nvidia.com/gpu.memory"),
)


@dataclass(frozen=True, slots=True)
class Config:
    """Each field is one key of the file: its path, its default and its parser."""

    interval: float = setting("core.sleepInterval", 60, as_interval)
    feature_sources: tuple[str, ...] = setting("core.featureSources", ("all",), fields.as_words)
    label_sources: tuple[str, ...] = setting("core.labelSources", ("all",), fields.as_words)
    legacy_sources: tuple[str, ...] | None = setting("core.sources", None, fields.as_words)
    source_whitelist: Pattern | None = setting("core.labelWhiteList", None, as_pattern)
    withheld_features: tuple[str, ...] = setting("core.noPublishFeatures", (), fields.as_words)
    worker_no_publish: bool = setting("core.noPublish", False, fields.as_bool)

    cpuid_blacklist: tuple[str, ...] = setting(
        "sources.cpu.cpuid.attributeBlacklist", tuple(_CPUID_BLACKLIST.split()), fields.as_words
    )
    cpuid_whitelist: tuple[str, ...] = setting(
        "sources.cpu.cpuid.attributeWhitelist", (), fields.as_words
    )
    kconfig_file: str = setting("sources.kernel.kconfigFile", "", fields.as_word)
    kconfig_options: tuple[str, ...] = setting(
        "sources.kernel.configOpts",
        ("NO_HZ", "NO_HZ_IDLE", "NO_HZ_FULL", "PREEMPT"),
        fields.as_words,
    )
    # With neither set, both NFD's default labels and the GPU Operator's are written.
    pci_classes: tuple[str, ...] | None = setting(
        "sources.pci.deviceClassWhitelist", None, as_classes
    )
    pci_fields: tuple[str, ...] | None = setting(
        "sources.pci.deviceLabelFields", None, fields.as_words
    )
    usb_classes: tuple[str, ...] = setting(
        "sources.usb.deviceClassWhitelist", ("0e", "ef", "fe", "ff"), as_classes
    )
    usb_fields: tuple[str, ...] = setting("sources.usb.deviceLabelFields", (), fields.as_words)
    custom_rules: tuple[Rule, ...] = setting(
        "sources.custom", (), partial(parse_worker_rules, owner="sources.custom")
    )

    no_publish: bool = setting("noPublish", False, fields.as_bool)
    extra_namespaces: tuple[str, ...] = setting("extraLabelNs", (), fields.as_words)
    denied_namespaces: tuple[str, ...] = setting("denyLabelNs", (), fields.as_words)
    label_whitelist: Pattern | None = setting("labelWhiteList", None, as_pattern)
    enable_taints: bool = setting("enableTaints", False, fields.as_bool)
    resync_period: float = setting("resyncPeriod", 3600, fields.as_seconds)
    parallelism: int = setting("nfdApiParallelism", 10, fields.as_count)
    page_size: int = setting("informerPageSize", 200, fields.as_count)
    watch_timeout: float = setting("watchTimeout", 20, fields.as_period)
    lease_duration: float = setting("leaderElection.leaseDuration", 15, fields.as_period)
    renew_deadline: float = setting("leaderElection.renewDeadline", 10, fields.as_period)
    retry_period: float = setting("leaderElection.retryPeriod", 2, fields.as_period)

    node_feature_namespaces: Selector | None = setting(
        "restrictions.nodeFeatureNamespaceSelector", None, parse_selector
    )
    disable_labels: bool = setting("restrictions.disableLabels", False, fields.as_bool)
    disable_annotations: bool = setting("restrictions.disableAnnotations", False, fields.as_bool)
    disable_resources: bool = setting(
        "restrictions.disableExtendedResources", False, fields.as_bool
    )
    deny_node_feature_labels: bool = setting(
        "restrictions.denyNodeFeatureLabels", False, fields.as_bool
    )
    allow_overwrite: bool = setting("restrictions.allowOverwrite", True, fields.as_bool)

    grace_period: float = setting("gpu.gracePeriod", 1800, fields.as_period)
    probe_timeout: float = setting("gpu.probeTimeout", 120, fields.as_period)
    mig_strategy: str | None = setting(
        "gpu.migStrategy", None, partial(fields.as_choice, choices=MIG_STRATEGIES)
    )
    default_gpu_config: str = setting("gpu.defaultConfig", "", fields.as_word)
    gpu_config_fallbacks: tuple[str, ...] = setting(
        "gpu.fallbackStrategies", USUAL_FALLBACKS, as_fallbacks
    )
    operator_labels: bool = setting("gpu.operatorLabels", False, fields.as_bool)
    default_workload: str = setting(
        "gpu.defaultWorkload", "container", partial(fields.as_choice, choices=WORKLOADS)
    )

    topology_keys: tuple[str, ...] = setting("topology.keys", KEY_SETS["alibaba"], parse_keys)
    switch_pattern: Pattern | None = setting("topology.switchPattern", None, as_switch_pattern)
    fabric_interfaces: Pattern | None = setting("topology.interfaces", None, as_pattern)
    ignored_switches: Pattern | None = setting("topology.ignoreSwitches", None, as_pattern)
    ignored_adapters: Pattern | None = setting("topology.ignoreAdapters", None, as_pattern)
    cloud_labels: bool = setting("topology.cloudLabels", False, fields.as_bool)
    stable_names: bool = setting("topology.stableNames", True, fields.as_bool)
    lldp_grace_period: float = setting("topology.gracePeriod", 1800, fields.as_period)

    startup_taint: str = setting("startupTaint", "", as_taint_key)
    brake_enabled: bool = setting("brake.enabled", True, fields.as_bool)
    brake_share: float = setting("brake.share", 0.1, as_share)
    brake_minimum: int = setting("brake.minimum", 3, fields.as_count)
    brake_window: float = setting("brake.window", 600, fields.as_period)
    protected_labels: tuple[str, ...] = setting(
        "brake.protectedLabels", DEFAULT_PROTECTED, fields.as_words
    )
    brake_settle: float = setting("brake.settle", 10, as_wait)
    brake_confirm: float = setting("brake.confirm", 120, as_wait)

    disabled_checks: frozenset[str] = setting("health.disabledChecks", frozenset(), as_checks)
    xid_levels: tuple[tuple[int, Level], ...] = setting("health.xids", (), as_xid_levels)
    conditions: bool = setting("health.conditions", False, fields.as_bool)
    gpu_condition: str = setting("health.gpuCondition", "GPUHealthy", as_condition_type)
    rdma_condition: str = setting("health.rdmaCondition", "RDMAHealthy", as_condition_type)
    silence: float = setting("health.silence", 300, fields.as_period)
    health_taint: bool = setting("health.taint", False, fields.as_bool)
    health_taint_key: str = setting(
        "health.taintKey", f"{STATUS_TAINT_NS}/hardware-fault", as_own_taint_key
    )
    repeats: int = setting("health.repeats", 3, fields.as_count)
    repeat_window: float = setting("health.repeatWindow", 168 * 3600, fields.as_period)
    retention: float = setting("health.retention", 2160 * 3600, fields.as_period)
    expectations: tuple[Expectation, ...] = setting("expect", (), parse_expectations)

    def ignores_switch(self, name: str) -> bool:
        return self.ignored_switches is not None and self.ignored_switches.found_in(name)

    def ignores_adapter(self, name: str) -> bool:
        return self.ignored_adapters is not None and self.ignored_adapters.found_in(name)

    @property
    def dry_run(self) -> bool:
        return self.no_publish or self.worker_no_publish

    @property
    def discovered(self) -> frozenset[str]:
        # In NFD `custom` has no features, so no list of feature sources names it.
        return _enabled(self.feature_sources) | {"custom"}

    @property
    def labelled(self) -> frozenset[str]:
        chosen = self.label_sources if self.legacy_sources is None else self.legacy_sources
        return _enabled(chosen) & self.discovered


def _enabled(entries: tuple[str, ...]) -> frozenset[str]:
    # Our own sources are on unless a list takes them away, since one written for NFD omits them.
    enabled = set(SOURCES - NFD_SOURCES) if entries else set()
    for entry in entries:
        name = entry.removeprefix("-")
        named = SOURCES if name == "all" else {name}
        enabled = enabled - named if entry.startswith("-") else enabled | named
    return frozenset(enabled)


_NO_OBJECTS = Ignored("agents create no objects; remove it")
_KLOG = Ignored("the nearest setting is the flag --log-level")

# NFD's keys that have no effect here.
_IGNORED = {
    "core.ownerRefs": _NO_OBJECTS,
    "core.noOwnerRefs": _NO_OBJECTS,
    "core.klog": _KLOG,
    "sources.local.hooksEnabled": Ignored("hooks are not run; write files to features.d"),
    "sources.fake": Ignored("the nearest setting is the agent's flag --fake"),
    "klog": _KLOG,
    "autoDefaultNs": Ignored("a key without a namespace always gets the default one"),
    "resourceLabels": Ignored("the nearest setting is extendedResources in a rule"),
}
# The fields that are plain lists in NFD.
_NFD_LISTS = (
    *("feature_sources", "label_sources", "withheld_features", "cpuid_blacklist"),
    *("cpuid_whitelist", "kconfig_options", "pci_classes", "pci_fields", "usb_classes"),
    "usb_fields",
)
_REQUIREMENT = Struct(dict.fromkeys(("key", "operator", "values")))
_SELECTOR = Struct({"matchLabels": None, "matchExpressions": _REQUIREMENT})


def _as_nfd_reads(key: ConfigKey) -> ConfigKey:
    if key.field == "custom_rules":
        return replace(key, without_unknown=dialect.of_config)
    if key.field == "node_feature_namespaces":
        return replace(key, without_unknown=skipping(_SELECTOR))
    return replace(key, is_emptied_by_null=key.field in _NFD_LISTS)


KEYS: Table = {**{path: _as_nfd_reads(key) for path, key in keys_of(Config).items()}, **_IGNORED}

# Lists in which NFD skips an unknown word without saying so.
_VOCABULARY = {
    "feature_sources": ("source", [*sorted(SOURCES), "all"]),
    "label_sources": ("source", [*sorted(SOURCES), "all"]),
    "legacy_sources": ("source", [*sorted(SOURCES), "all"]),
    "pci_fields": ("PCI label field", list(PCI_FIELDS)),
    "usb_fields": ("USB label field", list(USB_FIELDS)),
}


def parse_config(files: Iterable[tuple[str, bytes]]) -> tuple[Config, list[str]]:
    """The configuration that the named files give together, later keys winning, and warnings."""
    values: dict[str, Any] = {}
    unwrapped = [unwrap_config(name, data, KEYS) for name, data in files]
    warnings = [warning for one in unwrapped for warning in one.warnings]
    for name, document in (found for one in unwrapped for found in one.documents):
        # NFD looks a source up by its exact name.
        given, unknown_keys = read_keys(document, KEYS, name, case_sensitive=["sources"])
        # Each delivery may have a file of its own, which must not end the checks of the others.
        if "expectations" in given:
            given["expectations"] = (*values.get("expectations", ()), *given["expectations"])
        values |= given
        warnings += [*unknown_keys, *(f"{name}: {text}" for text in _without_effect(given))]
    config = Config(**values)
    if not config.retry_period < config.renew_deadline < config.lease_duration:
        raise BadInput("leaderElection needs retryPeriod < renewDeadline < leaseDuration")
    if config.gpu_condition == config.rdma_condition:
        raise BadInput("health.gpuCondition and health.rdmaCondition are the same; change one")
    return config, warnings


def _without_effect(given: dict[str, Any]) -> Iterator[str]:
    """Entries of lists that NFD accepts in silence, and that do not do what they seem to."""
    for field, (what, known) in _VOCABULARY.items():
        for word in given.get(field, ()):
            if word.removeprefix("-") not in known:
                yield f"unknown {what} {quoted(word)} is ignored{did_you_mean(word, known)}"
    for word in given.get("extra_namespaces", ()):
        if "*" in word:
            yield f"extraLabelNs takes no wildcard, so {quoted(word)} has no effect; list each name"
        elif not is_subdomain(word):
            yield f"extraLabelNs: {quoted(word)} has no effect; give a name such as example.com"
    for word in given.get("denied_namespaces", ()):
        # A leading `*` stands for any start, which may end in the middle of a word.
        if not is_subdomain(f"a{word[1:]}" if word.startswith("*") else word):
            yield (
                f"denyLabelNs: {quoted(word)} has no effect; give a name such as example.com, "
                "or *.example.com"
            )
