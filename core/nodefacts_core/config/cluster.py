"""The cluster's configuration: the keys of NFD's worker and master, and ours."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from nodefacts_core.base.errors import BadInput, did_you_mean, quoted
from nodefacts_core.config.device_plugin import MIG_STRATEGIES
from nodefacts_core.config.table import ConfigKey, Ignored, Table, read_keys
from nodefacts_core.config.topology import GROUP_LAYERS, KEY_SETS, parse_keys
from nodefacts_core.facts.catalog import SOURCES
from nodefacts_core.kube.selectors import Selector, parse_selector
from nodefacts_core.kube.syntax import is_key
from nodefacts_core.parsing import fields
from nodefacts_core.parsing.documents import parse_mapping
from nodefacts_core.parsing.patterns import Pattern, compile_pattern
from nodefacts_core.rules.model import Rule
from nodefacts_core.rules.parse import parse_worker_rules

PCI_FIELDS = ("class", "vendor", "device", "subsystem_vendor", "subsystem_device")
USB_FIELDS = ("class", "vendor", "device", "serial")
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
    interval: float = 60
    feature_sources: tuple[str, ...] = ("all",)
    label_sources: tuple[str, ...] = ("all",)
    legacy_sources: tuple[str, ...] | None = None
    source_whitelist: Pattern | None = None
    withheld_features: tuple[str, ...] = ()
    worker_no_publish: bool = False

    cpuid_blacklist: tuple[str, ...] = tuple(_CPUID_BLACKLIST.split())
    cpuid_whitelist: tuple[str, ...] = ()
    kconfig_file: str = ""
    kconfig_options: tuple[str, ...] = ("NO_HZ", "NO_HZ_IDLE", "NO_HZ_FULL", "PREEMPT")
    # With neither set, both NFD's default labels and the GPU Operator's are written.
    pci_classes: tuple[str, ...] | None = None
    pci_fields: tuple[str, ...] | None = None
    usb_classes: tuple[str, ...] = ("0e", "ef", "fe", "ff")
    usb_fields: tuple[str, ...] = ()
    custom_rules: tuple[Rule, ...] = ()

    no_publish: bool = False
    extra_namespaces: tuple[str, ...] = ()
    denied_namespaces: tuple[str, ...] = ()
    label_whitelist: Pattern | None = None
    enable_taints: bool = False
    resync_period: float = 3600
    parallelism: int = 10
    page_size: int = 200
    watch_timeout: float = 20
    lease_duration: float = 15
    renew_deadline: float = 10
    retry_period: float = 2

    node_feature_namespaces: Selector | None = None
    disable_labels: bool = False
    disable_annotations: bool = False
    disable_resources: bool = False
    deny_node_feature_labels: bool = False
    allow_overwrite: bool = True

    grace_period: float = 1800
    probe_timeout: float = 20
    mig_strategy: str | None = None
    default_gpu_config: str = ""
    gpu_config_fallbacks: tuple[str, ...] = ("named", "single")
    operator_labels: bool = False
    default_workload: str = "container"

    topology_keys: tuple[str, ...] = KEY_SETS["alibaba"]
    switch_pattern: Pattern | None = None
    fabric_interfaces: Pattern | None = None
    cloud_labels: bool = False
    stable_names: bool = True
    lldp_grace_period: float = 1800

    startup_taint: str = ""
    brake_enabled: bool = True
    brake_share: float = 0.1
    brake_minimum: int = 3
    brake_window: float = 600
    protected_labels: tuple[str, ...] = DEFAULT_PROTECTED
    brake_settle: float = 10
    brake_confirm: float = 120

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
    # A list written for NFD cannot name `gpu`, and GFD did not obey that list either.
    enabled = {"gpu"} if entries else set()
    for entry in entries:
        name = entry.removeprefix("-")
        named = SOURCES if name == "all" else {name}
        enabled = enabled - named if entry.startswith("-") else enabled | named
    return frozenset(enabled)


def _interval(value: Any, where: str) -> float:
    seconds = fields.as_seconds(value, where)
    return max(seconds, 1) if seconds > 0 else 0


def _wait(value: Any, where: str) -> float:
    seconds = fields.as_seconds(value, where)
    if seconds < 0:
        raise BadInput(f"{where} cannot be negative; 0s turns the wait off")
    return seconds


def _pattern(value: Any, where: str) -> Pattern | None:
    source = fields.as_text(value, where)
    try:
        return compile_pattern(source) if source else None
    except BadInput as error:
        raise BadInput(f"{where}: {error}") from None


def _switch_pattern(value: Any, where: str) -> Pattern | None:
    pattern = _pattern(value, where)
    if pattern and not (pattern.group_names and GROUP_LAYERS.keys() >= set(pattern.group_names)):
        raise BadInput(
            f"{where} needs groups named asw, pod, core or tier0 to tier7, and no others; "
            "for example ^(?P<pod>pod[0-9]+)-"
        )
    return pattern


def _classes(value: Any, where: str) -> tuple[str, ...]:
    classes = tuple(word.lower().removeprefix("0x") for word in fields.as_words(value, where))
    for entry in classes:
        if not re.fullmatch("[0-9a-f]{1,4}", entry):
            raise BadInput(
                f"{where}: {quoted(entry)} is not a device class; "
                "use up to four hex digits, such as 03 or 0302"
            )
    return classes


def _fallbacks(value: Any, where: str) -> tuple[str, ...]:
    words = fields.as_words(value, where)
    return tuple(fields.as_choice(word, where, ("named", "single", "empty")) for word in words)


def _share(value: Any, where: str) -> float:
    word = fields.as_word(value, where)
    match = re.fullmatch(r"([0-9]{1,3}(?:\.[0-9]+)?) ?(%?)", word)
    if not match or (share := float(match[1]) / (100 if match[2] else 1)) > 1:
        raise BadInput(f"{where} is {quoted(word)}; use a share such as 10% or 0.1")
    return share


def _taint_key(value: Any, where: str) -> str:
    word = fields.as_word(value, where)
    if word and not is_key(word):
        raise BadInput(
            f"{where} is {quoted(word)}; give only the key, such as example.com/starting"
        )
    return word


_NO_OBJECTS = Ignored("agents create no objects; remove it")
_KLOG = Ignored("the nearest setting is the flag --log-level")

KEYS: Table = {
    "core.sleepInterval": ConfigKey("interval", _interval),
    "core.featureSources": ConfigKey("feature_sources", fields.as_words),
    "core.labelSources": ConfigKey("label_sources", fields.as_words),
    "core.sources": ConfigKey("legacy_sources", fields.as_words),
    "core.labelWhiteList": ConfigKey("source_whitelist", _pattern),
    "core.noPublish": ConfigKey("worker_no_publish", fields.as_bool),
    "core.noPublishFeatures": ConfigKey("withheld_features", fields.as_words),
    "core.ownerRefs": _NO_OBJECTS,
    "core.noOwnerRefs": _NO_OBJECTS,
    "core.klog": _KLOG,
    "sources.cpu.cpuid.attributeBlacklist": ConfigKey("cpuid_blacklist", fields.as_words),
    "sources.cpu.cpuid.attributeWhitelist": ConfigKey("cpuid_whitelist", fields.as_words),
    "sources.kernel.kconfigFile": ConfigKey("kconfig_file", fields.as_word),
    "sources.kernel.configOpts": ConfigKey("kconfig_options", fields.as_words),
    "sources.pci.deviceClassWhitelist": ConfigKey("pci_classes", _classes),
    "sources.pci.deviceLabelFields": ConfigKey("pci_fields", fields.as_words),
    "sources.usb.deviceClassWhitelist": ConfigKey("usb_classes", _classes),
    "sources.usb.deviceLabelFields": ConfigKey("usb_fields", fields.as_words),
    "sources.custom": ConfigKey(
        "custom_rules", partial(parse_worker_rules, owner="sources.custom")
    ),
    "sources.local.hooksEnabled": Ignored("hooks are not run; write files to features.d"),
    "sources.fake": Ignored("the nearest setting is the agent's flag --fake"),
    "noPublish": ConfigKey("no_publish", fields.as_bool),
    "extraLabelNs": ConfigKey("extra_namespaces", fields.as_words),
    "denyLabelNs": ConfigKey("denied_namespaces", fields.as_words),
    "labelWhiteList": ConfigKey("label_whitelist", _pattern),
    "enableTaints": ConfigKey("enable_taints", fields.as_bool),
    "resyncPeriod": ConfigKey("resync_period", fields.as_seconds),
    "nfdApiParallelism": ConfigKey("parallelism", fields.as_count),
    "informerPageSize": ConfigKey("page_size", fields.as_count),
    "watchTimeout": ConfigKey("watch_timeout", fields.as_period),
    "leaderElection.leaseDuration": ConfigKey("lease_duration", fields.as_period),
    "leaderElection.renewDeadline": ConfigKey("renew_deadline", fields.as_period),
    "leaderElection.retryPeriod": ConfigKey("retry_period", fields.as_period),
    "klog": _KLOG,
    "autoDefaultNs": Ignored("a key without a namespace always gets the default one"),
    "resourceLabels": Ignored("the nearest setting is extendedResources in a rule"),
    "restrictions.nodeFeatureNamespaceSelector": ConfigKey(
        "node_feature_namespaces", parse_selector
    ),
    "restrictions.disableLabels": ConfigKey("disable_labels", fields.as_bool),
    "restrictions.disableAnnotations": ConfigKey("disable_annotations", fields.as_bool),
    "restrictions.disableExtendedResources": ConfigKey("disable_resources", fields.as_bool),
    "restrictions.denyNodeFeatureLabels": ConfigKey("deny_node_feature_labels", fields.as_bool),
    "restrictions.allowOverwrite": ConfigKey("allow_overwrite", fields.as_bool),
    "gpu.gracePeriod": ConfigKey("grace_period", fields.as_period),
    "gpu.probeTimeout": ConfigKey("probe_timeout", fields.as_period),
    "gpu.migStrategy": ConfigKey("mig_strategy", partial(fields.as_choice, choices=MIG_STRATEGIES)),
    "gpu.defaultConfig": ConfigKey("default_gpu_config", fields.as_word),
    "gpu.fallbackStrategies": ConfigKey("gpu_config_fallbacks", _fallbacks),
    "gpu.operatorLabels": ConfigKey("operator_labels", fields.as_bool),
    "gpu.defaultWorkload": ConfigKey(
        "default_workload", partial(fields.as_choice, choices=WORKLOADS)
    ),
    "topology.keys": ConfigKey("topology_keys", parse_keys),
    "topology.switchPattern": ConfigKey("switch_pattern", _switch_pattern),
    "topology.interfaces": ConfigKey("fabric_interfaces", _pattern),
    "topology.cloudLabels": ConfigKey("cloud_labels", fields.as_bool),
    "topology.stableNames": ConfigKey("stable_names", fields.as_bool),
    "topology.gracePeriod": ConfigKey("lldp_grace_period", fields.as_period),
    "startupTaint": ConfigKey("startup_taint", _taint_key),
    "brake.settle": ConfigKey("brake_settle", _wait),
    "brake.confirm": ConfigKey("brake_confirm", _wait),
    "brake.enabled": ConfigKey("brake_enabled", fields.as_bool),
    "brake.share": ConfigKey("brake_share", _share),
    "brake.minimum": ConfigKey("brake_minimum", fields.as_count),
    "brake.window": ConfigKey("brake_window", fields.as_period),
    "brake.protectedLabels": ConfigKey("protected_labels", fields.as_words),
}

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
    warnings: list[str] = []
    for name, data in files:
        given, unknown_keys = read_keys(parse_mapping(data, name), KEYS, name)
        values |= given
        warnings += unknown_keys
        for field, (what, known) in _VOCABULARY.items():
            warnings += [
                f"{name}: unknown {what} {quoted(word)} is ignored{did_you_mean(word, known)}"
                for word in given.get(field, ())
                if word.removeprefix("-") not in known
            ]
    config = Config(**values)
    if not config.retry_period < config.renew_deadline < config.lease_duration:
        raise BadInput("leaderElection needs retryPeriod < renewDeadline < leaseDuration")
    return config, warnings
