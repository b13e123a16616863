"""The NVIDIA device plugin's file: the part that decides labels, and which file a node gets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from nodefacts_core.base.errors import BadInput, quoted
from nodefacts_core.config.table import ConfigKey, Ignored, Table, read_keys
from nodefacts_core.config.wrapped_gpu import unwrap_gpu_configs
from nodefacts_core.kube.syntax import NVIDIA
from nodefacts_core.parsing import fields
from nodefacts_core.parsing.places import split_name

MIG_STRATEGIES = ("none", "single", "mixed")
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
    # The default that the Helm values name, if the folder came out of some.
    default: str = ""
    # Why the files are not known, if they are not. Labels that depend on them then stay.
    unavailable: str = ""
    # The error in each file that has one. It fails only the nodes that choose that file.
    broken: Mapping[str, str] = field(default_factory=dict)

    def choose(self, asked: str, default: str, fallbacks: Sequence[str]) -> GpuConfig:
        """The order of the device plugin's own sidecar. A wrong name has no fallback."""
        if self.unavailable:
            raise BadInput(self.unavailable)
        if self.folder is None:
            return self.single
        if name := asked or default or self.default:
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


def _replicas(value: Any, where: str) -> dict[str, int]:
    replicas: dict[str, int] = {}
    for item in fields.as_list(value, where):
        entry = fields.as_mapping(item, where, ["name", "replicas", "rename", "devices"])
        name = fields.as_word(entry.get("name"), f"{where}.name").removeprefix(NVIDIA)
        if not name:
            raise BadInput(f"{where}: each entry needs a name, such as nvidia.com/gpu")
        count = fields.as_count(entry.get("replicas"), f"{where}: replicas of {name}", least=2)
        replicas.setdefault(name, count)
    return replicas


_DISCOVERY = ("auto", "nvml", "vfio", "tegra")
# These steer the device plugin alone. The file is shared with it, so they are no mistake.
_PLUGIN = Ignored()
_MASTER_WRITES = Ignored("the master writes the labels itself")

KEYS: Table = {
    "version": ConfigKey("version", partial(fields.as_choice, choices=["v1"])),
    "flags.migStrategy": ConfigKey("mig", partial(fields.as_choice, choices=MIG_STRATEGIES)),
    "flags.deviceDiscoveryStrategy": ConfigKey(
        "way", partial(fields.as_choice, choices=_DISCOVERY)
    ),
    "flags.gfd.sleepInterval": Ignored("the nearest known key is core.sleepInterval in --config"),
    "flags.gfd.machineTypeFile": Ignored("gpu.machine is read from the DMI product name"),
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
    "sharing.timeSlicing.renameByDefault": ConfigKey("timeSlicing.renamed", fields.as_bool),
    "sharing.timeSlicing.resources": ConfigKey("timeSlicing.replicas", _replicas),
    "sharing.mps.renameByDefault": ConfigKey("mps.renamed", fields.as_bool),
    "sharing.mps.resources": ConfigKey("mps.replicas", _replicas),
}


def parse_gpu_file(name: str, data: bytes) -> tuple[GpuConfigs, list[str]]:
    """The plugin's file, or the ConfigMap or Helm values that hold some."""
    found = unwrap_gpu_configs(name, data)
    configs, warnings = {}, list(found.warnings)
    for entry, (where, document) in found.files.items():
        configs[entry], more = _read_document(document, where)
        warnings += more
    if found.is_folder:
        return GpuConfigs(folder=configs, default=found.default), warnings
    (only,) = configs.values()
    return GpuConfigs(only), warnings


def parse_gpu_config(name: str, data: bytes) -> tuple[GpuConfig, list[str]]:
    """For a file that must give one config."""
    configs, warnings = parse_gpu_file(name, data)
    require_choice(configs, name, "")
    return configs.choose("", "", ("named", "single")), warnings


def require_choice(configs: GpuConfigs, name: str, asked: str) -> None:
    """Refuse a file with several configs if nothing says which one is meant."""
    entries = sorted(configs.folder or ())
    if len(entries) > 1 and not (asked or configs.default or configs.named("default")):
        file, _ = split_name(name)
        raise BadInput(
            f"{file} holds {len(entries)} device-plugin configs: {', '.join(entries)}; "
            f"pick one, as in '{file}#{entries[0]}'"
        )


def _read_document(document: dict[str, Any], name: str) -> tuple[GpuConfig, list[str]]:
    values, warnings = read_keys(document, KEYS, name)
    blocks = {
        key.lower(): block
        for group, body in document.items()
        if group.lower() == "sharing"
        for key, block in (body or {}).items()
        if block is not None
    }
    sharing = Sharing()
    # As in the device plugin, MPS wins when both are given.
    for block, strategy in (("timeSlicing", "time-slicing"), ("mps", "mps")):
        if block.lower() in blocks:
            if not (replicas := values.get(f"{block}.replicas")):
                raise BadInput(f"{name}: sharing.{block} lists no resources; add one or remove it")
            sharing = Sharing(strategy, replicas, values.get(f"{block}.renamed", False))
            warnings += _without_effect(blocks[block.lower()], f"{name}: sharing.{block}")
    if blocks.keys() >= {"timeslicing", "mps"}:
        warnings.append(f"{name}: sharing.timeSlicing has no effect beside sharing.mps; keep one")
    if values.get("way") == "tegra":
        warnings.append(f"{name}: deviceDiscoveryStrategy tegra is not supported; NVML is used")
    return GpuConfig(values.get("mig", "none"), values.get("way") == "vfio", sharing), warnings


def _without_effect(block: dict[str, Any], where: str) -> Iterator[str]:
    """What the device plugin accepts in a list of shared resources, and then ignores."""
    entries = next(value for key, value in block.items() if key.lower() == "resources")
    seen = set()
    for number, entry in enumerate(entries, 1):
        resource = entry["name"].strip().removeprefix(NVIDIA)
        at = f"{where}.resources, entry {number}"
        if resource != "gpu" and not resource.startswith("mig-"):
            yield (
                f"{where} names the resource {quoted(resource)}, which no node has; "
                "the names are nvidia.com/gpu and nvidia.com/mig-<profile>"
            )
        if entry.get("devices") not in (None, "all"):
            yield f"{at}: `devices` has no effect; all GPUs of a node are shared alike"
        if entry.get("rename"):
            yield f"{at}: `rename` has no effect; renameByDefault adds .shared to the name"
        if resource in seen:
            yield f"{at}: a second entry for {quoted(resource)} has no effect; the first one counts"
        seen.add(resource)
