"""Finding the device plugin's files in a ConfigMap, in Helm values or in a release."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from nodefacts_core.base.errors import BadInput, quoted
from nodefacts_core.config.plugin_setup import (
    Installation,
    PluginSetup,
    installations_among,
    setup_of_daemon_set,
)
from nodefacts_core.parsing.documents import after_the_first, parse_documents, parse_mapping
from nodefacts_core.parsing.fields import as_mapping, dig, is_wrapper
from nodefacts_core.parsing.places import AT, Place, ambiguity, picked, places_in, split_name

_SOUGHT = re.compile(r"""\b(?:version|flags|sharing|config|mig|migStrategy)["']?\s*:""")
# Text with one of these lines was meant to be the plugin's file, so an error in it matters.
_MEANT = re.compile(r"^\s*(?:flags|sharing):", re.MULTILINE)
# The keys that hold files by name, in a ConfigMap and in the charts.
_FOLDERS = ("data", "map", "files")
# Top-level keys of the plugin's chart and the GPU Operator's.
_CHART_KEYS = frozenset(
    ("config", "devicePlugin", "gfd", "mig", "migStrategy", "operator", "image")
)


@dataclass(frozen=True, slots=True)
class PluginFile:
    # A name for messages.
    where: str
    value: Any

    def document(self) -> dict[str, Any]:
        if isinstance(self.value, str):
            return parse_mapping(self.value, self.where)
        # Text that holds only comments was parsed to no documents.
        return as_mapping(self.value or None, self.where)


@dataclass(frozen=True, slots=True)
class Unwrapped:
    # By the name that a node chooses it by.
    files: dict[str, PluginFile]
    # Whether nodes choose from the files, as from a folder.
    is_folder: bool = False
    setup: PluginSetup = field(default_factory=PluginSetup)
    warnings: list[str] = field(default_factory=list)


def unwrap_gpu_configs(name: str, data: bytes) -> Unwrapped:
    file, pick = split_name(name)
    documents = parse_documents(data, file)
    if not pick and _is_bare(documents):
        bare = PluginFile(file, documents[0])
        return Unwrapped({"": bare}, warnings=after_the_first(documents, file))
    everywhere = places_in(documents, file, _SOUGHT)
    places = picked(everywhere, pick)
    installations = installations_among(everywhere)
    entries = _entries(places, installations, file)
    if not entries:
        if not pick and installations and not any(one.config_map for one in installations):
            first, *_ = installations
            setup = first.setup(_where(first.place, file))
            return Unwrapped({"": PluginFile(file, None)}, setup=setup)
        if pick or any(is_wrapper(one, _CHART_KEYS) for one in documents):
            raise _holds_none(file, pick)
        return Unwrapped({"": PluginFile(file, parse_mapping(data, file))})
    files = {entry.key: PluginFile(_where(entry, file), entry.value) for entry in entries}
    if (holder := entries[0].parent) is None:
        if len(entries) > 1:
            raise ambiguity(file, "device-plugin configs", entries)
        return Unwrapped(files)
    is_one_picked = len(entries) == 1 and not any(place is holder for place in places)
    return Unwrapped(files, not is_one_picked, *_setup(holder, installations, everywhere, file))


def _where(place: Place, file: str) -> str:
    return f"{file}{AT}{place.dotted}" if place.path else file


def _is_bare(documents: Sequence[Any]) -> bool:
    """Of several documents, none may be a manifest, since that could hold other files."""
    if not documents or not _is_plugins(Place((), documents[0])):
        return False
    return not any(dig(other, "kind") for other in documents[1:])


def _entries(
    places: Sequence[Place], installations: Sequence[Installation], file: str
) -> list[Place]:
    """The plugin's files. All that lie beside one count too, since a node can choose any."""
    of_charts = {one.files_path for one in installations}
    found = [
        place
        for place in places
        if _is_plugins(place) or (place.parent and place.parent.path in of_charts)
    ]
    holders = {entry.path[:-1]: entry.parent or entry for entry in found}
    if len(holders) > 1:
        raise ambiguity(file, "sets of device-plugin configs", list(holders.values()))
    if found and (holder := found[0].parent) and holder.key in _FOLDERS:
        found = [place for place in places if place.parent is holder]
    entries = {entry.path for entry in found}
    for place in places:
        if place.error and _MEANT.search(place.value) and place.path not in entries:
            raise BadInput(place.error)
    return found


def _is_plugins(place: Place) -> bool:
    value = _in_lower_case(place.value)
    is_file = place.parent is None or place.parent.key in _FOLDERS
    flags, sharing = (_in_lower_case(value.get(key)) for key in ("flags", "sharing"))
    if is_file and (flags or sharing):
        return True
    # mig-parted's file has `version: v1` too.
    if is_file and value.get("version") == "v1" and not {"kind", "mig-configs"} & value.keys():
        return True
    return "migstrategy" in flags or bool({"timeslicing", "mps"} & sharing.keys())


def _in_lower_case(value: object) -> dict[str, Any]:
    return {key.lower(): item for key, item in value.items()} if isinstance(value, dict) else {}


def _setup(
    holder: Place, installations: Sequence[Installation], places: Sequence[Place], file: str
) -> tuple[PluginSetup, list[str]]:
    """Takes the setup from the values that hold the files, or from what names their ConfigMap."""
    for installation in installations:
        if installation.files_path == holder.path:
            where = _where(installation.place, file)
            return installation.setup(where), list(installation.warnings(where))
    config_map = dig(holder.parent and holder.parent.value, "metadata", "name")
    for installation in installations:
        if config_map and installation.config_map == config_map:
            return installation.setup(_where(installation.place, file)), []
    for place in places:
        if place.mapping.get("kind") == "DaemonSet":
            spec = place.mapping.get("spec")
            if setup := setup_of_daemon_set(spec, config_map, _where(place, file)):
                return setup, []
    return PluginSetup(), []


def _holds_none(file: str, pick: str) -> BadInput:
    if pick:
        return BadInput(
            f"{file} has no device-plugin config at {quoted(pick)}; leave out `#` to search it"
        )
    return BadInput(
        f"{file} holds no device-plugin config under `data`, config.map or config.data; add the "
        "ConfigMap that it names after a line `---`, or leave out --gpu-config. For a MIG "
        "strategy alone, set gpu.migStrategy in --config"
    )
