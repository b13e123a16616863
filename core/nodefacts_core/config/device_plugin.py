"""The NVIDIA device plugin's file: the part that decides labels, and which file a node gets."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from nodefacts_core.base.errors import BadInput, quoted
from nodefacts_core.config.plugin_setup import DISCOVERY_STRATEGIES, MIG_STRATEGIES, PluginSetup
from nodefacts_core.config.table import ConfigKey, Ignored, Table, read_keys, value_at
from nodefacts_core.config.values import USUAL_FALLBACKS
from nodefacts_core.config.wrapped_gpu import PluginFile, unwrap_gpu_configs
from nodefacts_core.kube.syntax import NVIDIA
from nodefacts_core.parsing import fields
from nodefacts_core.parsing.loose import Struct, known_part
from nodefacts_core.parsing.places import split_name

CONFIG_LABEL = f"{NVIDIA}device-plugin.config"


@dataclass(frozen=True, slots=True)
class Sharing:
    strategy: str = "none"
    # Replicas by resource name without its namespace: `gpu` or `mig-<profile>`.
    replicas: Mapping[str, int] = field(default_factory=dict)
    renamed: bool = False


@dataclass(frozen=True, slots=True)
class GpuConfig:
    mig_strategy: str = "none"
    vfio: bool = False
    sharing: Sharing = Sharing()


@dataclass(frozen=True, slots=True)
class GpuConfigs:
    """One file for every node, or a folder of files that nodes choose from by label."""

    single: GpuConfig = GpuConfig()
    folder: Mapping[str, GpuConfig] | None = None
    # What the plugin's chart, ClusterPolicy or DaemonSet says, where one is known.
    setup: PluginSetup = field(default_factory=PluginSetup)
    # Why the files are not known, if they are not. Labels that depend on them then stay.
    unavailable: str = ""
    # The error in each file that has one. It fails only the nodes that choose that file.
    broken: Mapping[str, str] = field(default_factory=dict)

    def choose(self, asked: str, default: str, fallbacks: Sequence[str]) -> GpuConfig:
        """`default` and `fallbacks` are our configuration's, and win over the setup once set."""
        if tuple(fallbacks) == USUAL_FALLBACKS and self.setup.fallbacks is not None:
            fallbacks = self.setup.fallbacks
        config = self._file(asked or default or self.setup.default, fallbacks)
        if self.setup.mig_strategy:
            config = replace(config, mig_strategy=self.setup.mig_strategy)
        if self.setup.discovery:
            config = replace(config, vfio=self.setup.discovery == "vfio")
        return config

    def _file(self, name: str, fallbacks: Sequence[str]) -> GpuConfig:
        """Follows the order of the device plugin's own sidecar. A wrong name has no fallback."""
        if self.unavailable:
            raise BadInput(self.unavailable)
        if self.folder is None:
            return self.single
        if name:
            if (config := self.named(name)) is None:
                raise BadInput(
                    f"no device-plugin config is named {quoted(name)}; "
                    f"there are: {', '.join(sorted(self.folder)) or 'none'}"
                )
            return config
        for fallback in fallbacks:
            if fallback == "named" and (config := self.named("default")):
                return config
            names = [*self.folder, *self.broken]
            if fallback == "single" and len(names) == 1 and (config := self.named(names[0])):
                return config
            if fallback == "empty":
                break
        return GpuConfig()

    def named(self, name: str) -> GpuConfig | None:
        folder = self.folder or {}
        for spelling in (name + ending for ending in ("", ".yaml", ".yml", ".json")):
            if spelling in self.broken:
                raise BadInput(self.broken[spelling])
            if spelling in folder:
                return folder[spelling]
        return None


# The plugin reads a block of `sharing`, and each of its resources, key by key.
_BLOCKS = {"sharing.timeSlicing": "time-slicing", "sharing.mps": "mps"}
_RESOURCE = Struct(dict.fromkeys(("name", "replicas", "rename", "devices")), is_case_sensitive=True)


def _replicas(value: Any, where: str) -> dict[str, int]:
    replicas: dict[str, int] = {}
    for item in fields.as_list(value, where):
        entry = fields.as_mapping(item, where)
        name = _resource_of(entry, where)
        count = fields.as_count(entry.get("replicas"), f"{where}: replicas of {name}", least=2)
        replicas.setdefault(name, count)
    return replicas


def _resource_of(entry: dict[str, Any], where: str) -> str:
    if name := fields.as_word(entry.get("name"), f"{where}.name").removeprefix(NVIDIA):
        return name
    raise BadInput(f"{where}: each entry needs a name, such as nvidia.com/gpu")


def _known_resources(value: Any, where: str) -> tuple[list[Any], list[str]]:
    """Reads the entries, and warns of all that the device plugin accepts and then ignores."""
    entries, warnings, seen = [], list[str](), set()
    for number, item in enumerate(fields.as_list(value, where), 1):
        at = f"{where}, entry {number}"
        entry, skipped = known_part(fields.as_mapping(item, where), _RESOURCE, at)
        if skipped and not {"name", "replicas"} <= entry.keys():
            raise BadInput(f"{at} needs `name` and `replicas`, and {skipped[0]}")
        resource = _resource_of(entry, where)
        texts = [*map(str, skipped), *_without_effect(entry, resource)]
        if resource in seen:
            texts.append(f"a second entry for {quoted(resource)} has no effect; the first counts")
        seen.add(resource)
        entries.append(entry)
        warnings += [f"{at}: {text}" for text in texts]
    return entries, warnings


def _without_effect(entry: dict[str, Any], resource: str) -> Iterator[str]:
    if resource != "gpu" and not resource.startswith("mig-"):
        yield (
            f"it names the resource {quoted(resource)}, which no node has; "
            "the names are nvidia.com/gpu and nvidia.com/mig-<profile>"
        )
    if entry.get("devices") not in (None, "all"):
        yield "`devices` has no effect; all GPUs of a node are shared alike"
    if entry.get("rename"):
        yield "`rename` has no effect; renameByDefault adds .shared to the name"


def _version(value: Any, where: str) -> str:
    return fields.as_choice(value or "v1", where, ["v1"])


# These steer the device plugin alone. The file is shared with it, so they are no mistake.
_PLUGIN = Ignored()
_MASTER_WRITES = Ignored("the master writes the labels itself")

KEYS: Table = {
    "version": ConfigKey("version", _version),
    "flags.migStrategy": ConfigKey("mig", partial(fields.as_choice, choices=MIG_STRATEGIES)),
    "flags.deviceDiscoveryStrategy": ConfigKey(
        "way", partial(fields.as_choice, choices=DISCOVERY_STRATEGIES)
    ),
    "flags.gfd.sleepInterval": Ignored("the nearest known key is core.sleepInterval in --config"),
    "flags.gfd.machineTypeFile": Ignored("set the chart's agent.machineTypeFile in its place"),
    "flags.gfd.oneshot": _MASTER_WRITES,
    "flags.gfd.outputFile": _MASTER_WRITES,
    "flags.gfd.noTimestamp": Ignored("gfd.timestamp is never written"),
    "flags.useNodeFeatureAPI": _MASTER_WRITES,
    "resources": Ignored("the device plugin ignores it too, and keeps its resources' usual names"),
    **dict.fromkeys(
        (
            "flags.failOnInitError",
            "flags.mpsRoot",
            "flags.nvidiaDriverRoot",
            "flags.nvidiaDevRoot",
            "flags.gdrcopyEnabled",
            "flags.gdsEnabled",
            "flags.mofedEnabled",
            "flags.plugin",
            "imex",
            "sharing.timeSlicing.failRequestsGreaterThanOne",
            "sharing.mps.failRequestsGreaterThanOne",
        ),
        _PLUGIN,
    ),
    **{
        f"{block}.renameByDefault": ConfigKey(f"{block}.renamed", fields.as_bool)
        for block in _BLOCKS
    },
    **{
        f"{block}.resources": ConfigKey(
            f"{block}.replicas", _replicas, without_unknown=_known_resources
        )
        for block in _BLOCKS
    },
}
Reader = Callable[[], tuple[GpuConfig, list[str]]]


def parse_gpu_file(name: str, data: bytes) -> tuple[GpuConfigs, list[str]]:
    """Parses the plugin's file, or the ConfigMap or Helm values that hold some."""
    found = unwrap_gpu_configs(name, data)
    if not found.is_folder:
        (only,) = found.files.values()
        config, warnings = _read_file(only)
        return GpuConfigs(config, setup=found.setup), found.warnings + warnings
    configs, warnings = read_folder(
        {key: partial(_read_file, one) for key, one in found.files.items()}
    )
    configs = replace(configs, setup=found.setup)
    require_usable(configs)
    return configs, found.warnings + warnings


def read_folder(files: Mapping[str, Reader]) -> tuple[GpuConfigs, list[str]]:
    """As for the plugin, a file that is wrong fails only the nodes that choose it."""
    configs, broken, warnings = {}, {}, []
    for name, read in files.items():
        try:
            configs[name], found = read()
            warnings += found
        except BadInput as error:
            broken[name] = str(error)
            warnings.append(f"{error}. Nodes that choose this file keep their labels")
    return GpuConfigs(folder=configs, broken=broken), warnings


def require_usable(configs: GpuConfigs) -> None:
    """Refuse a folder whose default file is wrong, or in which every file is."""
    configs.named(configs.setup.default or "default")
    if configs.broken and not configs.folder:
        raise BadInput(next(iter(configs.broken.values())))


def parse_gpu_config(name: str, data: bytes) -> tuple[GpuConfig, list[str]]:
    """Parses a file that must give one config."""
    configs, warnings = parse_gpu_file(name, data)
    require_choice(configs, name, "")
    return configs.choose("", "", USUAL_FALLBACKS), warnings


def require_choice(configs: GpuConfigs, name: str, asked: str) -> None:
    """Refuse a file with several configs if nothing says which one is meant, or that is wrong."""
    if asked:
        configs.named(asked)
        return
    entries = sorted({*(configs.folder or ()), *configs.broken})
    has_default = configs.setup.default or "empty" in (configs.setup.fallbacks or ())
    if len(entries) > 1 and not (has_default or configs.named("default")):
        file, _ = split_name(name)
        raise BadInput(
            f"{file} holds {len(entries)} device-plugin configs: {', '.join(entries)}; "
            f"pick one, as in '{file}#{entries[0]}'"
        )


def _read_file(file: PluginFile) -> tuple[GpuConfig, list[str]]:
    document, name = file.document(), file.where
    values, warnings = read_keys(document, KEYS, name, case_sensitive=_BLOCKS)
    sharing = Sharing()
    # As in the device plugin, MPS wins when both are given.
    for block, strategy in _BLOCKS.items():
        if replicas := values.get(f"{block}.replicas"):
            if sharing.replicas:
                warnings.append(
                    f"{name}: sharing.timeSlicing has no effect beside sharing.mps; keep one"
                )
            sharing = Sharing(strategy, replicas, values.get(f"{block}.renamed", False))
        elif value_at(document, block) is not None:
            cause = next((f" ({one})" for one in warnings if block.lower() in one.lower()), "")
            raise BadInput(f"{name}: {block} lists no resources{cause}; add one or remove it")
    if values.get("way") == "tegra":
        warnings.append(f"{name}: deviceDiscoveryStrategy tegra is not supported; NVML is used")
    return GpuConfig(values.get("mig", "none"), values.get("way") == "vfio", sharing), warnings
