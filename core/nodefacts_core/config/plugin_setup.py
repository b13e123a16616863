"""How the device plugin is started, which decides a node's labels as much as its files do.

Its own chart and the GPU Operator differ in their defaults. What either passes wins over the file.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from nodefacts_core.config.nfd_flags import parse_flags
from nodefacts_core.config.values import as_fallbacks
from nodefacts_core.parsing import fields
from nodefacts_core.parsing.fields import dig
from nodefacts_core.parsing.places import Place

MIG_STRATEGIES = ("none", "single", "mixed")
DISCOVERY_STRATEGIES = ("auto", "nvml", "vfio", "tegra")

# Top-level values that tell one chart from the other. The Operator's are all mappings.
OPERATOR_VALUES = frozenset(
    (
        *("operator", "mig", "migManager", "driver", "toolkit", "validator", "daemonsets"),
        *("dcgm", "dcgmExporter", "sandboxWorkloads"),
    )
)
PLUGIN_VALUES = frozenset(
    (
        *("migStrategy", "deviceDiscoveryStrategy", "deviceListStrategy", "deviceIDStrategy"),
        *("compatWithCPUManager", "failOnInitError", "nvidiaDriverRoot"),
    )
)


@dataclass(frozen=True, slots=True)
class PluginSetup:
    """A setting that is empty or None is not passed to the plugin."""

    # For a node without a label: the name of its file, or else the ways of finding one.
    default: str = ""
    fallbacks: tuple[str, ...] | None = None
    mig_strategy: str = ""
    discovery: str = ""


@dataclass(frozen=True, slots=True)
class Installation:
    """A chart's values or a ClusterPolicy."""

    place: Place
    is_operator: bool

    @property
    def _config(self) -> tuple[str, ...]:
        return ("devicePlugin", "config") if self.is_operator else ("config",)

    @property
    def files_path(self) -> tuple[str, ...]:
        """Where the files are, if the chart makes their ConfigMap."""
        return (*self.place.path, *self._config, "data" if self.is_operator else "map")

    @property
    def config_map(self) -> object:
        return dig(self.place.value, *self._config, "name")

    def setup(self, where: str) -> PluginSetup:
        values = self.place.mapping
        config = fields.as_mapping(dig(values, *self._config), f"{where}: {'.'.join(self._config)}")
        default = fields.as_word(config.get("default"), f"{where}: config.default")
        if self.is_operator:
            variables = _variables(values.get("devicePlugin")) | _variables(values.get("gfd"))
            given = _setup_from(variables, where)
            mig_strategy = _choice(self._mig_strategy(), f"{where}: mig.strategy", MIG_STRATEGIES)
            return PluginSetup(
                default, ("empty",), mig_strategy or given.mig_strategy, given.discovery
            )
        fallbacks = config.get("fallbackStrategies")
        if fallbacks is not None:
            fallbacks = as_fallbacks(fallbacks, f"{where}: config.fallbackStrategies")
        discovery = values.get("deviceDiscoveryStrategy")
        return PluginSetup(
            default,
            fallbacks,
            _choice(values.get("migStrategy"), f"{where}: migStrategy", MIG_STRATEGIES),
            _choice(discovery, f"{where}: deviceDiscoveryStrategy", DISCOVERY_STRATEGIES),
        )

    def _mig_strategy(self) -> object:
        """The chart has a default, which a key with no value removes. A ClusterPolicy has none."""
        parent, mig = self.place.parent, self.place.mapping.get("mig")
        if isinstance(mig, dict) and "strategy" in mig:
            return mig["strategy"]
        return None if parent and parent.mapping.get("kind") == "ClusterPolicy" else "single"

    def warnings(self, where: str) -> Iterator[str]:
        """Warns where the Operator would not use the files that these values hold."""
        create = str(dig(self.place.value, *self._config, "create")).lower()
        if self.is_operator and (create != "true" or not self.config_map):
            yield (
                f"{where}: the Operator uses devicePlugin.config.data only with `create: true` "
                "and a `name` beside it; set both, or labels and resources will disagree"
            )


def installations_among(places: Sequence[Place]) -> list[Installation]:
    """Only the outermost count, since the Operator's other parts have a `config.name` too."""
    found: list[Installation] = []
    for place in places:
        # A place comes right before all that are under it.
        above = found[-1].place.path if found else None
        is_inside = above is not None and place.path[: len(above)] == above
        if not is_inside and (installation := _installation_at(place)):
            found.append(installation)
    return found


def _installation_at(place: Place) -> Installation | None:
    values = place.mapping
    is_operator = any(isinstance(values.get(key), dict) for key in OPERATOR_VALUES)
    if is_operator or isinstance(dig(values, "devicePlugin", "config"), dict):
        return Installation(place, is_operator=True)
    config = values.get("config")
    has_files = isinstance(config, dict) and bool({"map", "name", "default"} & config.keys())
    if has_files or PLUGIN_VALUES & values.keys():
        return Installation(place, is_operator=False)
    return None


def setup_of_daemon_set(spec: Any, config_map: object, where: str) -> PluginSetup | None:
    """A DaemonSet has a setup only if its pods choose a file from that ConfigMap."""
    pod = dig(spec, "template", "spec")
    mounted = (dig(volume, "configMap", "name") for volume in _items(pod, "volumes"))
    if not config_map or config_map not in mounted:
        return None
    variables: dict[str, object] = {}
    for container in (*_items(pod, "initContainers"), *_items(pod, "containers")):
        variables |= _variables(container)
    if not {"DEFAULT_CONFIG", "FALLBACK_STRATEGIES"} & variables.keys():
        return None
    return _setup_from(variables, where)


def _items(holder: object, key: str) -> list[Any]:
    found = dig(holder, key)
    return found if isinstance(found, list) else []


def _variables(container: object) -> dict[str, object]:
    """Gives a container's environment, with each flag as the variable that it overrides."""
    variables = {str(dig(one, "name")): dig(one, "value") for one in _items(container, "env")}
    if strategy := variables.get("GFD_MIG_STRATEGY"):
        variables["MIG_STRATEGY"] = strategy
    flags = parse_flags([str(word) for word in _items(container, "args")])
    return variables | {name.upper().replace("-", "_"): value for name, value in flags.items()}


def _setup_from(variables: Mapping[str, object], where: str) -> PluginSetup:
    def word(name: str) -> str:
        return fields.as_word(variables.get(name), f"{where}: {name}")

    fallbacks = None
    if listed := word("FALLBACK_STRATEGIES"):
        fallbacks = as_fallbacks(listed.split(","), f"{where}: FALLBACK_STRATEGIES")
    discovery = "DEVICE_DISCOVERY_STRATEGY"
    return PluginSetup(
        word("DEFAULT_CONFIG"),
        fallbacks,
        _choice(word("MIG_STRATEGY"), f"{where}: MIG_STRATEGY", MIG_STRATEGIES),
        _choice(word(discovery), f"{where}: {discovery}", DISCOVERY_STRATEGIES),
    )


def _choice(value: object, where: str, choices: tuple[str, ...]) -> str:
    return fields.as_choice(value, where, choices) if value else ""
