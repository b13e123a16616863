"""How NFD and GFD are configured in a cluster, and the Helm values that give nodefacts the same."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from nodefacts_core.base.errors import BadInput
from nodefacts_core.base.text import parse_duration
from nodefacts_core.config.nfd_flags import PROGRAMS, flag_settings, merged, parse_flags
from nodefacts_core.kube.containers import MapEntry, StartedContainer
from nodefacts_core.parsing.documents import parse_documents, parse_mapping

_NFD_FOLDER = "/etc/kubernetes/node-feature-discovery"
# GFD makes the labels, so its settings come first. The device plugin's are usually the same.
_GPU_PROGRAMS = ("gpu-feature-discovery", "nvidia-device-plugin")
_UPDATER = "nfd-topology-updater"
_KUBELET_ROOT = "/var/lib/kubelet"

# The data of the ConfigMaps that could be read, by their entry without a key.
ConfigMaps = Mapping[MapEntry, Mapping[str, str]]


@dataclass(slots=True)
class CarryOver:
    config_files: dict[str, str] = field(default_factory=dict)
    config: dict[str, Any] = field(default_factory=dict)
    # These two are the chart's values under `agent` and `topologyUpdater`.
    agent: dict[str, Any] = field(default_factory=dict)
    updater: dict[str, Any] = field(default_factory=dict)
    # The workload that runs NFD's topology updater, if one does.
    topology_updater: str = ""
    gpu_map: MapEntry | None = None
    gpu_files: Mapping[str, str] = field(default_factory=dict)
    found: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def values(self) -> dict[str, Any]:
        values: dict[str, Any] = {"configFiles": self.config_files, "config": self.config}
        values |= {"agent": self.agent, "topologyUpdater": self.updater}
        if self.gpu_map:
            values["gpuConfig"] = {
                "configMap": self.gpu_map.name,
                "namespace": self.gpu_map.namespace,
            }
        return {name: value for name, value in values.items() if value}


def is_peer(container: StartedContainer) -> bool:
    return any(map(container.runs, (*PROGRAMS, _UPDATER, *_GPU_PROGRAMS)))


def mounted_maps(containers: Iterable[StartedContainer]) -> set[MapEntry]:
    return {
        MapEntry(one.namespace, volume["configMap"]["name"])
        for one in containers
        for volume in one.pod.get("volumes", ())
        if "configMap" in volume
    }


def carry_over(containers: Sequence[StartedContainer], maps: ConfigMaps) -> CarryOver:
    carried = CarryOver()
    for program in (*PROGRAMS, _UPDATER):
        if container := _first_running(program, containers, carried):
            try:
                if program == _UPDATER:
                    _take_updater(container, maps, carried)
                else:
                    _take_nfd(program, container, maps, carried)
            except BadInput as error:
                carried.warnings.append(f"{error}; carry its settings over by hand")
    for program in _GPU_PROGRAMS:
        if container := _first_running(program, containers, carried):
            _take_gpu(container, maps, carried)
            break
    return carried


def _first_running(
    program: str, containers: Sequence[StartedContainer], carried: CarryOver
) -> StartedContainer | None:
    running = [one for one in containers if one.runs(program)]
    if not running:
        return None
    first, *others = running
    carried.warnings += [
        f"{other.owner} runs {program} too; the values are those of {first.owner} alone"
        for other in others
    ]
    return first


def _take_nfd(
    program: str, container: StartedContainer, maps: ConfigMaps, carried: CarryOver
) -> None:
    flags = parse_flags(container.arguments)
    path = flags.get("config", f"{_NFD_FOLDER}/{program}.conf")
    document: dict[str, Any] = {}
    if entry := container.source_of(path):
        text = _data_of(entry, maps, carried).get(entry.key, "")
        if document := parse_mapping(text, str(entry)):
            carried.config_files[f"{program}.conf"] = text
            carried.found.append(f"{program}'s file, in the ConfigMap {entry}")
    elif "config" in flags:
        carried.warnings.append(
            f"{container.owner} reads {path}, which is from no ConfigMap; give it in configFiles"
        )
    if settings := flag_settings(program, flags, container.owner):
        carried.config = merged(carried.config, settings)
        carried.found.append(f"{program}'s flags, in {container.owner}")
    if instance := flags.get("instance"):
        carried.warnings.append(
            f"{container.owner} has -instance={instance}, whose lists `adopt` does not read"
        )
    if program == "nfd-worker":
        _take_custom_rules(container, maps, document, carried)


def _take_custom_rules(
    container: StartedContainer, maps: ConfigMaps, document: dict[str, Any], carried: CarryOver
) -> None:
    """Our agents read custom.d on the host, so what NFD mounts there joins sources.custom."""
    rules = []
    for mount in container.container.get("volumeMounts", ()):
        is_custom = mount["mountPath"].startswith(f"{_NFD_FOLDER}/custom.d")
        if is_custom and (entry := container.source_of(mount["mountPath"])):
            for key, text in sorted(_data_of(entry, maps, carried).items()):
                if entry.key in ("", key):
                    listed = parse_documents(text.encode(), f"{entry}/{key}")
                    rules += [rule for part in listed if isinstance(part, list) for rule in part]
            carried.found.append(f"rules for custom.d, in the ConfigMap {entry}")
    if rules:
        own = (merged(document, carried.config).get("sources") or {}).get("custom") or []
        carried.config = merged(carried.config, {"sources": {"custom": [*own, *rules]}})


def _take_updater(container: StartedContainer, maps: ConfigMaps, carried: CarryOver) -> None:
    flags, values = parse_flags(container.arguments), carried.updater
    carried.topology_updater, values["enable"] = container.owner, True
    carried.found.append(f"{_UPDATER}'s flags, in {container.owner}")
    # NFD takes an interval of 0 for no poll at all, and nodefacts always polls.
    if (parse_duration(interval := flags.get("sleep-interval", "")) or 0) > 0:
        values["updateInterval"] = interval
    if flags.get("pods-fingerprint", "").lower() in ("0", "f", "false"):
        values["podSetFingerprint"] = False
    uri = flags.get("kubelet-config-uri", "")
    if uri.startswith("file://") and (path := container.on_the_host(uri.removeprefix("file://"))):
        values["kubeletConfigPath"] = path
    socket = container.on_the_host(flags.get("podresources-socket", "")) or ""
    if (root := socket.rpartition("/pod-resources/")[0]) not in ("", _KUBELET_ROOT):
        carried.agent["kubeletRoot"] = root
    if flags.get("watch-namespace", "*") not in ("", "*"):
        carried.warnings.append(
            f"{container.owner} counts the pods of one namespace; nodefacts counts those of all"
        )
    if entry := container.source_of(flags.get("config", f"{_NFD_FOLDER}/{_UPDATER}.conf")):
        document = parse_mapping(_data_of(entry, maps, carried).get(entry.key, ""), str(entry))
        if excluded := {key.lower(): value for key, value in document.items()}.get("excludelist"):
            values["config"] = {"excludeList": excluded}
            carried.found.append(f"{_UPDATER}'s file, in the ConfigMap {entry}")


def _take_gpu(container: StartedContainer, maps: ConfigMaps, carried: CarryOver) -> None:
    flags, variables = parse_flags(container.arguments), container.environment
    settings: dict[str, Any] = {}
    strategy = flags.get("mig-strategy") or variables.get("GFD_MIG_STRATEGY")
    if strategy := strategy or variables.get("MIG_STRATEGY"):
        settings["migStrategy"] = strategy
        carried.found.append(f"the MIG strategy, in {container.owner}")
    if path := flags.get("machine-type-file") or variables.get("GFD_MACHINE_TYPE_FILE"):
        _take_machine_type(path, container, carried)
    # A sidecar chooses each node's file from a mounted folder. Without one, a flag names the file.
    sidecars = [one for one in container.siblings() if "CONFIG_FILE_SRCDIR" in one.environment]
    if sidecars:
        chooser = sidecars[0].environment
        entry = sidecars[0].source_of(chooser["CONFIG_FILE_SRCDIR"])
        if default := chooser.get("DEFAULT_CONFIG"):
            settings["defaultConfig"] = default
        if fallbacks := chooser.get("FALLBACK_STRATEGIES"):
            settings["fallbackStrategies"] = fallbacks.split(",")
    else:
        path = flags.get("config-file") or variables.get("GFD_CONFIG_FILE")
        entry = container.source_of(path or variables.get("CONFIG_FILE", ""))
        if entry and entry.key:
            settings["defaultConfig"] = entry.key
    if entry:
        carried.gpu_map = MapEntry(entry.namespace, entry.name)
        carried.gpu_files = _data_of(entry, maps, carried)
        carried.found.append(f"the device plugin's files, in the ConfigMap {carried.gpu_map}")
    if settings:
        carried.config = merged(carried.config, {"gpu": settings})


def _take_machine_type(path: str, container: StartedContainer, carried: CarryOver) -> None:
    # A container sees the host's /sys and /proc without a volume.
    is_the_kernels = path.startswith(("/sys/", "/proc/"))
    if on_the_host := container.on_the_host(path) or (path if is_the_kernels else None):
        carried.agent["machineTypeFile"] = on_the_host
        carried.found.append(f"the machine type's file, in {container.owner}")
    else:
        carried.warnings.append(
            f"{container.owner} reads the machine type from {path}, which is not a file of the "
            "host; put that file on the nodes, and name it in agent.machineTypeFile"
        )


def _data_of(entry: MapEntry, maps: ConfigMaps, carried: CarryOver) -> Mapping[str, str]:
    whole = MapEntry(entry.namespace, entry.name)
    if whole not in maps:
        carried.warnings.append(f"the ConfigMap {whole} is missing, or you may not read it")
    return maps.get(whole, {})
