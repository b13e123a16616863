"""Finding the configuration in the files that people keep it in: values, releases and manifests."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from nodefacts_core.base.errors import BadInput, quoted
from nodefacts_core.config.nfd_flags import PROGRAMS, flag_settings, parse_flags
from nodefacts_core.config.plugin_setup import OPERATOR_VALUES, PLUGIN_VALUES
from nodefacts_core.config.table import Table, has_known_key
from nodefacts_core.parsing.documents import after_the_first, parse_documents, parse_mapping
from nodefacts_core.parsing.fields import as_mapping, dig, is_wrapper
from nodefacts_core.parsing.places import AT, Place, ambiguity, picked, places_in, split_name

_SOUGHT = re.compile(r"""^[\s{"'-]*[\w.-]+["']?:(?:\s|$)|^\s*\{""", re.MULTILINE)
# Text with one of these lines was meant to be a configuration, so an error in it matters.
_MEANT = re.compile(r"^\s*(?:core|sources|worker|master|node-feature-discovery):", re.MULTILINE)
# Top-level keys of the charts that install NFD.
_CHART_KEYS = frozenset(
    ("worker", "master", "image", "nfd", "node-feature-discovery", "operator", "devicePlugin")
)
# NFD's chart and its operator turn these values into flags of nfd-master.
_FLAG_VALUES = (
    *("enableTaints", "extraLabelNs", "denyLabelNs", "labelWhiteList"),
    *("resyncPeriod", "nfdApiParallelism"),
)
_NVIDIAS_VALUES = OPERATOR_VALUES | PLUGIN_VALUES | {"gfd", "devicePlugin"}


class _Role(StrEnum):
    """The roles are read in this order. A file can hold one of each."""

    WORKER = "worker configurations"
    CUSTOM = "lists of custom rules"
    MASTER = "master configurations"
    # Our own chart's values, of which there may be several.
    OURS = "configurations"
    MASTER_VALUES = "sets of master settings"
    MASTER_FLAGS = "sets of nfd-master flags"
    WORKER_FLAGS = "sets of nfd-worker flags"


@dataclass(frozen=True, slots=True)
class _Candidate:
    role: _Role
    place: Place
    document: dict[str, Any]


@dataclass(frozen=True, slots=True)
class UnwrappedConfig:
    # Each with a name for messages, in the order to read them in.
    documents: list[tuple[str, dict[str, Any]]]
    warnings: list[str] = field(default_factory=list)


def unwrap_config(name: str, data: bytes, table: Table) -> UnwrappedConfig:
    file, pick = split_name(name)
    documents = parse_documents(data, file)
    if documents and not pick and has_known_key(documents[0], table):
        return UnwrappedConfig([(file, documents[0])], after_the_first(documents, file))
    places = picked(places_in(documents, file, _SOUGHT), pick)
    for place in places:
        if place.error and _MEANT.search(place.value):
            raise BadInput(place.error)
    candidates = [one for place in places for one in _candidates(place, file, table)]
    if candidates:
        chosen = _one_of_each(_with_defaults(candidates, places, file), file)
        return UnwrappedConfig(
            [(f"{file}{AT}{one.place.dotted}", one.document) for one in chosen],
            [f"{file}{AT}{place.dotted}: {text}" for place in places if (text := _unseen(place))],
        )
    if pick and places and places[0].dotted == pick:
        return UnwrappedConfig([(name, as_mapping(places[0].value, name))])
    if pick or any(is_wrapper(one, _CHART_KEYS) for one in documents):
        raise _holds_none(file, pick, documents)
    return UnwrappedConfig([(file, parse_mapping(data, file))])


def _with_defaults(
    candidates: Sequence[_Candidate], places: Sequence[Place], file: str
) -> list[_Candidate]:
    """The candidates, with those in NVIDIA's charts as the charts pass them on to NFD."""
    completed = []
    for place in places:
        if values := with_chart_defaults(place):
            for role, program in ((_Role.WORKER, "worker"), (_Role.MASTER, "master")):
                config = Place((*place.path, program, "config"), dig(values, program, "config"))
                if not isinstance(config.value, str):
                    document = as_mapping(config.value, f"{file}{AT}{config.dotted}")
                    completed.append(_Candidate(role, config, document))
    paths = {one.place.path for one in completed}
    return [*completed, *(one for one in candidates if one.place.path not in paths)]


def _unseen(place: Place) -> str:
    """Says what else decides NFD's configuration at this place, and is not in the file."""
    is_from_elsewhere = place.ends_with("spec", "valuesFrom") or any(
        place.ends_with("helm", key) for key in ("parameters", "valueFiles")
    )
    if is_from_elsewhere and place.value:
        return "these values are not read; give the output of `helm get values --all` instead"
    if place.key == "node-feature-discovery" and with_chart_defaults(place) is None:
        pci = dig(place.value, "worker", "config", "sources", "pci")
        if isinstance(pci, dict) and len(pci) == 1:
            return (
                "if these values are the GPU Operator's, its chart adds a default for the other "
                "PCI key; set both deviceClassWhitelist and deviceLabelFields ([vendor] there)"
            )
    return ""


def _is_comments(place: Place) -> bool:
    """Tests for text that holds no YAML document, as NFD's sample configuration does."""
    if not isinstance(place.value, str):
        return isinstance(place.value, list) and not place.value
    return all(line.strip()[:1] in ("", "#") for line in place.value.split("\n"))


def _candidates(place: Place, file: str, table: Table) -> Iterator[_Candidate]:
    where = f"{file}{AT}{place.dotted}"
    if place.key in ("configData", "nfd-worker.conf", "nfd-master.conf") and _is_comments(place):
        yield _Candidate(_Role.WORKER, place, {})
    elif role := _role_of(place, table):
        yield _Candidate(role, place, as_mapping(place.value, where))
    elif place.ends_with("customConfig", "configData") and isinstance(place.value, list):
        yield _Candidate(_Role.CUSTOM, place, {"sources": {"custom": place.value}})
    elif place.key == "master" or _is_operators_spec(place):
        if given := _flag_values(place.mapping):
            yield _Candidate(_Role.MASTER_VALUES, place, given)
    elif program := _program_of(place):
        words = place.value if isinstance(place.value, list) else _command_line(place.mapping)
        settings = flag_settings(program, parse_flags([str(word) for word in words]), where)
        if settings:
            role = _Role.MASTER_FLAGS if program == "nfd-master" else _Role.WORKER_FLAGS
            yield _Candidate(role, place, settings)


def _role_of(place: Place, table: Table) -> _Role | None:
    """The role of a place that holds a whole configuration file."""
    if place.parent is None or isinstance(place.value, list):
        return None
    is_set = isinstance(place.value, dict)
    if place.ends_with("worker", "config") or place.ends_with("workerConfig", "configData"):
        return _Role.WORKER if is_set or place.value is None else None
    if place.ends_with("master", "config"):
        return _Role.MASTER if is_set or place.value is None else None
    is_slot = place.key in ("config", "configData") or place.parent.key in ("data", "configFiles")
    if not is_slot or not has_known_key(place.mapping, table):
        return None
    if place.parent.key == "configFiles" or place.key == "config":
        return _Role.OURS
    return _Role.WORKER if {"core", "sources"} & place.mapping.keys() else _Role.MASTER


def _is_operators_spec(place: Place) -> bool:
    kind = place.parent.mapping.get("kind") if place.parent else None
    return place.key == "spec" and kind == "NodeFeatureDiscovery"


def _flag_values(values: dict[str, Any]) -> dict[str, Any]:
    # An empty or false value gives no flag, so it leaves the file's setting as it is.
    return {
        key: values[key] for key in _FLAG_VALUES if values.get(key) not in (None, "", [], "false")
    }


def _program_of(place: Place) -> str:
    """The NFD program that a container runs, or that a chart's extraArgs are for."""
    for component in ("master", "worker"):
        if place.ends_with(component, "extraArgs") and isinstance(place.value, list):
            return f"nfd-{component}"
    names = (str(word).rpartition("/")[2] for word in _command_line(place.mapping)[:1])
    return next((name for name in names if name in PROGRAMS), "")


def _command_line(container: dict[str, Any]) -> list[Any]:
    parts = (container.get("command"), container.get("args"))
    return [word for part in parts if isinstance(part, list) for word in part]


def _one_of_each(candidates: Sequence[_Candidate], file: str) -> Iterator[_Candidate]:
    for role in _Role:
        found = [one for one in candidates if one.role is role and one.document]
        if role is _Role.OURS:
            yield from _in_our_charts_order(found, file)
        elif any(one.document != found[0].document for one in found):
            raise ambiguity(file, role, [one.place for one in found])
        else:
            yield from found[:1]


def _in_our_charts_order(found: Sequence[_Candidate], file: str) -> list[_Candidate]:
    """Our chart reads `configFiles` by name, and then `config`."""
    main = [one for one in found if one.place.key == "config"]
    if len(main) > 1:
        raise ambiguity(file, _Role.OURS, [one.place for one in main])
    files = [one for one in found if one.place.key != "config"]
    return [*sorted(files, key=lambda one: one.place.path), *main]


def _holds_none(file: str, pick: str, documents: Sequence[Any]) -> BadInput:
    kinds = {str(one.get("kind")) for one in documents if isinstance(one, dict)}
    if pick:
        return BadInput(
            f"{file} has no configuration at {quoted(pick)}; leave out `#` to search it"
        )
    if "NodeFeatureRule" in kinds:
        return BadInput(f"{file} is a NodeFeatureRule; give it with --rules, or apply it")
    if kinds == {"ConfigMap"}:
        return BadInput(
            f"{file} is a ConfigMap manifest with no NFD configuration under its `data`; "
            "if it is the device plugin's, give it with --gpu-config"
        )
    return BadInput(
        f"{file} holds no NFD configuration, such as worker.config, master.config or configData; "
        "leave out --config to use the defaults"
    )


def _defaults(*classes: str) -> dict[str, Any]:
    pci = {"deviceClassWhitelist": list(classes), "deviceLabelFields": ["vendor"]}
    return {
        "worker": {"config": {"sources": {"pci": pci}}},
        "master": {"config": {"extraLabelNs": ["nvidia.com"]}},
    }


# By the key of NFD's values: in the GPU Operator's chart, and in the device plugin's.
_DEFAULTS = {
    "node-feature-discovery": _defaults("02", "0200", "0207", "0300", "0302"),
    "nfd": _defaults("02", "03"),
}


def with_chart_defaults(place: Place) -> dict[str, Any] | None:
    """NFD's values as Helm completes them. None unless the place is NFD's in a chart of NVIDIA."""
    beside = place.parent.mapping if place.parent else {}
    is_nvidias = place.key in _DEFAULTS and not _NVIDIAS_VALUES.isdisjoint(beside)
    if not is_nvidias or not {"worker", "master"} & place.mapping.keys():
        return None
    return _coalesced(_DEFAULTS[place.key], place.mapping)


def _coalesced(defaults: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """In Helm a key with no value removes the chart's default, and itself with it."""
    values = defaults | given
    for key in defaults.keys() & given.keys():
        if given[key] is None:
            del values[key]
        elif isinstance(defaults[key], dict) and isinstance(given[key], dict):
            values[key] = _coalesced(defaults[key], given[key])
    return values
